#include "cli/last_failed.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <map>
#include <set>
#include <span>

#include "cli/compare/run_outcomes.h"
#include "cli/older_results.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/report/history.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// Each costs a read.
constexpr size_t kEarlierResults = 50;

struct Newest {
  fs::path latest;
  RunOutcomes run;
};

absl::StatusOr<Newest> NewestResult(const fs::path& results_dir, std::string_view device) {
  // "cuda:1" is recorded as "cuda".
  const std::string_view type = device.substr(0, device.find(':'));
  for (const fs::path& file : LatestFiles(results_dir)) {
    ASSIGN_OR_RETURN(RunOutcomes run, RunOutcomes::Read(file));
    if (run.facts().ours && (type == "auto" || type == run.facts().device)) {
      return Newest{file, std::move(run)};
    }
  }
  return absl::NotFoundError(absl::StrCat(
      "--last-failed finds no result", type == "auto" ? "" : absl::StrCat(" of device ", type),
      " in ", results_dir.string(), "; run without it first, or give another --results-dir"));
}

bool IsCutShort(const RunOutcomes::Facts& facts) { return !facts.finished || facts.budget_spent; }

bool IsSlice(const RunOutcomes::Facts& facts) {
  return facts.selection &&
         (IsCutShort(facts) || !facts.selection->targets().empty() ||
          !facts.selection->keyword().empty() || !facts.selection->recordings().empty());
}

// The newest first, back to one that is not `partial`: trying one fix must not forget the rest.
absl::StatusOr<std::vector<RunOutcomes>> RecentResults(const fs::path& results_dir,
                                                       std::string_view device,
                                                       bool (*partial)(const RunOutcomes::Facts&),
                                                       Console& console) {
  ASSIGN_OR_RETURN(Newest newest, NewestResult(results_dir, device));
  std::vector<RunOutcomes> runs;
  runs.push_back(std::move(newest.run));
  for (const fs::path& file : OlderResults(newest.latest, runs[0].facts().path, kEarlierResults)) {
    if (!partial(runs.back().facts())) break;
    absl::StatusOr<RunOutcomes> run = RunOutcomes::Read(file);
    if (!run.ok()) {
      console.Print(
          absl::StrCat("warning: ", run.status().message(), "; its failures are left out"),
          Color::kYellow);
    } else if (run->facts().ours) {
      runs.push_back(*std::move(run));
    }
  }
  return runs;
}

bool Clears(const CaseOutcome& outcome) {
  // Its id runs a case whatever the manifest's level.
  if (outcome.kind == CaseOutcome::kNotRun) return !outcome.reason.starts_with("semantic_level_");
  return outcome.kind == CaseOutcome::kPassed && !outcome.partial;
}

struct Failures {
  std::map<std::string, v1::CaseInfo> cases;
  // Those that their runs had for --dtype, which the manifest may not claim.
  std::set<std::string> dtypes;
};

Failures OpenFailures(std::span<RunOutcomes> runs) {
  Failures failures;
  for (size_t age = 0; age < runs.size(); ++age) {
    const std::optional<v1::Selection>& selection = runs[age].facts().selection;
    for (const auto& [id, outcome] : runs[age].recorded()) {
      const auto clears = [&](RunOutcomes& later) { return Clears(later.Find(id)); };
      if (outcome.kind != CaseOutcome::kFailed || std::ranges::any_of(runs.first(age), clears)) {
        continue;
      }
      (failures.cases[id] = InfoOfId(id)).set_op(outcome.op);
      if (selection) failures.dtypes.insert(selection->dtypes().begin(), selection->dtypes().end());
    }
  }
  // --dtype leaves out every dtype that it does not name.
  for (const auto& [id, info] : failures.cases) {
    if (!failures.dtypes.empty() && info.dtype() != "any") failures.dtypes.insert(info.dtype());
  }
  return failures;
}

}  // namespace

absl::Status SelectLastFailures(const fs::path& results_dir, std::string_view device,
                                Console& console, v1::Selection& selection) {
  ASSIGN_OR_RETURN(std::vector<RunOutcomes> runs,
                   RecentResults(results_dir, device, IsSlice, console));
  const auto [failures, dtypes] = OpenFailures(runs);
  if (selection.dtypes().empty()) selection.mutable_dtypes()->Assign(dtypes.begin(), dtypes.end());
  if (const auto& newest = runs.front().facts().selection; newest && selection.recordings().empty())
    *selection.mutable_recordings() = newest->recordings();
  ASSIGN_OR_RETURN(Selector selector, Selector::Create(selection));
  selection.clear_targets();
  for (const auto& [id, info] : failures) {
    const Selector::Choice choice = selector.Choose(info);
    // A path shape's id overrides its tier.
    if (!choice.reason.empty() && choice.reason != "deselected_by_tier") continue;
    if (choice.trials.empty()) selection.add_targets(id);
    for (const std::string_view trial : choice.trials) {
      selection.add_targets(absl::StrCat(id, "#", trial));
    }
  }
  std::string source = runs.back().facts().path.string();
  if (runs.size() > 1)
    absl::StrAppend(&source, " and ", Plural(std::ssize(runs) - 1, "later result"));
  if (failures.empty()) {
    return absl::OutOfRangeError(
        absl::StrCat("nothing is rerun, since no failure is left of ", source));
  }
  if (selection.targets().empty()) {
    return absl::OutOfRangeError(absl::StrCat("the other arguments select none of the ",
                                              Plural(std::ssize(failures), "failure"), " of ",
                                              source));
  }
  console.Print(
      absl::StrCat("Rerunning ", Plural(selection.targets_size(), "failure"), " of ", source));
  return absl::OkStatus();
}

void PutFailuresFirst(const fs::path& results_dir, std::string_view device, Console& console,
                      v1::RunSpec& spec) {
  constexpr int kMaxFirstCases = 5000;  // A submission has a limit.
  absl::StatusOr<std::vector<RunOutcomes>> runs =
      RecentResults(results_dir, device, IsCutShort, console);
  if (!runs.ok()) return;
  for (const auto& [id, info] : OpenFailures(*runs).cases) {
    if (spec.first_cases_size() < kMaxFirstCases) spec.add_first_cases(ValidUtf8(id));
  }
}

}  // namespace torchcts
