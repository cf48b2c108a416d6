#include "cli/last_failed.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>

#include "cli/compare/run_outcomes.h"
#include "proto/shared/status.h"
#include "server/report/history.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<RunOutcomes> NewestResult(const fs::path& results_dir, std::string_view device) {
  std::vector<fs::path> files = FilesEndingIn(results_dir, "_latest.json");
  std::ranges::sort(files, std::greater(), [](const fs::path& file) {
    std::error_code ignored;
    return fs::last_write_time(file, ignored);
  });
  // "cuda:1" is recorded as "cuda".
  const std::string_view type = device.substr(0, device.find(':'));
  for (const fs::path& file : files) {
    ASSIGN_OR_RETURN(RunOutcomes run, RunOutcomes::Read(file));
    if (run.facts().ours && (type == "auto" || type == run.facts().device)) return run;
  }
  return absl::NotFoundError(absl::StrCat(
      "--last-failed finds no result", type == "auto" ? "" : absl::StrCat(" of device ", type),
      " in ", results_dir.string(), "; run without it first, or give another --results-dir"));
}

std::vector<v1::CaseInfo> Failures(const RunOutcomes& run) {
  std::vector<v1::CaseInfo> cases;
  for (const auto& [id, outcome] : run.recorded()) {
    if (outcome.kind == CaseOutcome::kFailed) cases.emplace_back(InfoOfId(id)).set_op(outcome.op);
  }
  // A rerun that stopped, as with -x, still owes the failures that it did not reach.
  const RunOutcomes::Facts& facts = run.facts();
  if (facts.last_failed && !facts.finished && facts.selection) {
    for (const std::string& id : facts.selection->targets()) {
      if (!run.recorded().contains(id)) cases.push_back(InfoOfId(id));
    }
  }
  return cases;
}

}  // namespace

absl::Status SelectLastFailures(const fs::path& results_dir, std::string_view device,
                                Console& console, v1::Selection& selection) {
  ASSIGN_OR_RETURN(const RunOutcomes last, NewestResult(results_dir, device));
  // The manifest may not claim the dtypes that failed.
  if (selection.dtypes().empty() && last.facts().selection) {
    *selection.mutable_dtypes() = last.facts().selection->dtypes();
  }
  ASSIGN_OR_RETURN(Selector selector, Selector::Create(selection));
  const std::vector<v1::CaseInfo> failures = Failures(last);
  selection.clear_targets();
  for (const v1::CaseInfo& info : failures) {
    const Selector::Choice choice = selector.Choose(info);
    // A path shape's id overrides its tier.
    if (!choice.reason.empty() && choice.reason != "deselected_by_tier") continue;
    if (choice.trials.empty()) selection.add_targets(info.id());
    for (const std::string_view trial : choice.trials) {
      selection.add_targets(absl::StrCat(info.id(), "#", trial));
    }
  }
  const std::string source = last.facts().path.string();
  if (failures.empty()) {
    return absl::OutOfRangeError(absl::StrCat(source, " has no failure, so nothing is rerun"));
  }
  if (selection.targets().empty()) {
    return absl::OutOfRangeError(absl::StrCat(source, " has ",
                                              Plural(std::ssize(failures), "failure"),
                                              ", but none that the other arguments select"));
  }
  console.Print(
      absl::StrCat("Rerunning ", Plural(selection.targets_size(), "failure"), " of ", source));
  return absl::OkStatus();
}

}  // namespace torchcts
