#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/baseline_summary.h"
#include "cli/commands.h"
#include "cli/compare/baseline_rules.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/report/draft_file.h"
#include "server/report/history.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// git diff shows them all.
constexpr size_t kListed = 10;

struct UpdateOptions {
  std::string output;
  std::string file;
  std::string results_dir = "results";
};

absl::StatusOr<KnownFailures> ReadOrBegin(const fs::path& path) {
  if (!IsReplaceable(path)) {
    return absl::InvalidArgumentError(path.string() + " is not a plain file; give another -o");
  }
  std::error_code error;
  if (fs::status(path, error).type() == fs::file_type::not_found || fs::is_empty(path, error)) {
    return KnownFailures{
        .head = {"# Known failures, for `torchcts run --baseline`. `torchcts baseline update` "
                 "keeps notes and comments.",
                 "# CASE  SYMPTOMS  trials=FAILED or flaky  # a note or link"}};
  }
  absl::StatusOr<KnownFailures> known = ReadKnownFailures(path);
  if (known.ok()) return known;
  return absl::InvalidArgumentError(absl::StrCat(
      known.status().message(), "\nIt is left as it is. Mend it, or give another -o."));
}

absl::Status Save(const KnownFailures& known, const fs::path& path) {
  ASSIGN_OR_RETURN(const std::string text, FormatKnownFailures(known));
  if (text.size() > kMaxBaselineBytes) {
    return absl::InvalidArgumentError(absl::StrCat("the baseline would have ", text.size(),
                                                   " bytes, and the limit is ", kMaxBaselineBytes,
                                                   "; keep one for each dtype or suite"));
  }
  // A rename onto a link would replace the link.
  std::error_code error;
  fs::path target = fs::weakly_canonical(fs::absolute(path, error), error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot write " + path.string());
  RETURN_IF_ERROR(EnsureWritableFolder(target.parent_path()));
  return WriteFile(target, text);
}

void PrintWhatWasLeft(const RunOutcomes& run, Console& console) {
  if (!run.facts().finished) {
    console.Print("warning: that run did not come to its end; what it did not reach is unchanged",
                  Color::kYellow);
  }
  const int64_t partial = std::ranges::count_if(
      run.recorded(), [](const auto& recorded) { return recorded.second.partial; });
  if (partial == 0) return;
  console.Print(absl::StrCat("warning: nothing is taken from ", Plural(partial, "case"),
                             " that ran as ID#TRIAL; a baseline lists whole cases"),
                Color::kYellow);
}

absl::Status Update(const UpdateOptions& options) {
  ASSIGN_OR_RETURN(const KnownFailures before, ReadOrBegin(options.output));
  fs::path source = options.file;
  if (source.empty()) {
    ASSIGN_OR_RETURN(source, NewestLatestFile(options.results_dir));
  }
  ASSIGN_OR_RETURN(RunOutcomes run, RunOutcomes::Read(source));
  if (!run.facts().ours) {
    return absl::InvalidArgumentError(absl::StrCat(
        run.facts().path.string(), " is TorchCTS's, whose cases have other ids; give one of ours"));
  }
  RETURN_IF_ERROR(CheckDevice(before, options.output, run.facts().device));
  KnownFailures after = before;
  UpdateKnown(run, after);
  RETURN_IF_ERROR(Save(after, options.output));

  Console console(stdout, /*quiet=*/true);
  console.Print("From " + run.facts().path.string());
  BaselineVerdict verdict = CompareWithKnown(before, run);
  std::erase_if(verdict.differences, [&](const auto& one) { return run.Find(one.first).partial; });
  PrintDifferences(verdict, kListed, console);
  int64_t removed = 0, changed = 0;
  for (const auto& [id, entry] : before.cases) {
    const auto kept = after.cases.find(id);
    if (kept != after.cases.end()) {
      changed += kept->second.signature != entry.signature;
      continue;
    }
    ++removed;
    if (!entry.note.empty()) console.Print(absl::StrCat("Removed with ", id, ": ", entry.note));
  }
  PrintWhatWasLeft(run, console);
  console.Print(absl::StrCat(options.output, " has ",
                             Plural(std::ssize(after.cases), "known failure"), ": ",
                             std::ssize(after.cases) - std::ssize(before.cases) + removed,
                             " added, ", changed, " changed, ", removed, " removed"));
  return absl::OkStatus();
}

}  // namespace

void AddBaselineCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<UpdateOptions>();
  CLI::App* update =
      app.add_subcommand("baseline", "Keep a file of known failures, for `run --baseline`")
          ->require_subcommand(1)
          ->add_subcommand("update", "Write a result's failures into the file, and keep its notes");
  update->add_option("-o,--output", options->output, "The baseline, new or old")
      ->type_name("FILE")
      ->required();
  update->add_option("--from-file", options->file, "A result. Default: the newest *_latest.json")
      ->type_name("PATH");
  update->add_option("--results-dir", options->results_dir, "Where to look. Default: ./results")
      ->type_name("DIR");
  update->callback([options, &exit_code] {
    if (fs::path(options->output).filename().empty()) {
      exit_code = Complain("-o needs a file's name", kExitUsage);
      return;
    }
    const absl::Status status = Update(*options);
    exit_code = status.ok() ? kExitOk : Complain(status.message(), kExitFailed);
  });
}

}  // namespace torchcts
