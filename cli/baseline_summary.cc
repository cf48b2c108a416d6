#include "cli/baseline_summary.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <cstdint>

#include "cli/exit_code.h"
#include "server/report/failure_text.h"

namespace torchcts {

void PrintDifferences(const BaselineVerdict& verdict, size_t most, Console& console) {
  for (const std::string_view kind : BaselineVerdict::kKindNames) {
    size_t count = 0;
    for (const auto& [id, difference] : verdict.differences) {
      if (BaselineVerdict::kKindNames[difference.kind] != kind || ++count > most) continue;
      console.Print(absl::StrFormat("  %-8s %s - %s", kind, id, difference.detail));
    }
    if (count > most) console.Print(absl::StrFormat("  %-8s and %d more", kind, count - most));
  }
}

void PrintBaselineVerdict(const RunRecord& run, const std::filesystem::path& result, bool verbose,
                          Console& console) {
  constexpr size_t kListed = 50;
  const BaselineVerdict& verdict = *run.facts().baseline;
  const bool differs = !verdict.differences.empty();
  std::string line = absl::StrCat(
      "Baseline ", verdict.file, ": ", Plural(verdict.known, "known failure"), ", ",
      differs ? Plural(std::ssize(verdict.differences), "difference") : "no difference");
  if (verdict.unchecked > 0) {
    absl::StrAppend(&line, "; this run leaves ", verdict.unchecked, " of its cases unchecked");
  }
  console.Print(line, verdict.exit_code == kExitOk ? Color::kGreen : Color::kRed);
  PrintDifferences(verdict, verbose ? SIZE_MAX : kListed, console);
  if (!run.finished()) {
    return console.Print(absl::StrCat(
        "The run did not come to its end, so the baseline cannot pass it.",
        run.facts().spec.max_failures() > 0 ? " -x and --maxfail count known failures too." : ""));
  }
  const std::string words[] = {"torchcts",   "baseline",    "update",       "-o",
                               verdict.file, "--from-file", result.string()};
  const auto names_trial = [](std::string_view target) { return absl::StrContains(target, '#'); };
  if (differs && std::ranges::any_of(run.facts().spec.selection().targets(), names_trial)) {
    console.Print("A baseline lists whole cases. To accept this, run them without #TRIAL.");
  } else if (differs && result.empty()) {
    console.Print("This run left no result. To accept this, edit the file.");
  } else if (differs) {
    console.Print("To accept this: " + ShellCommand(words));
  } else if (verdict.eased > 0 && !result.empty()) {
    console.Print(absl::StrCat("Fewer trials fail in ", Plural(verdict.eased, "known case"),
                               ". To hold on to that: ", ShellCommand(words)));
  }
}

}  // namespace torchcts
