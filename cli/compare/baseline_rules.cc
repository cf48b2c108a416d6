#include "cli/compare/baseline_rules.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <utility>

#include "cli/exit_code.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

bool IsGone(const KnownFailure& entry, const CaseOutcome& outcome) {
  return outcome.kind == CaseOutcome::kNotRun ||
         (outcome.kind == CaseOutcome::kPassed && !outcome.partial && !entry.flaky);
}

}  // namespace

// More failed trials are a change, or one known bug would hide the next. So is a symptom that has
// gone, since its trials may now have a graver one.
bool Expects(const KnownFailure& entry, const Signature& seen, bool partial) {
  const Signature& listed = entry.signature;
  if (!entry.flaky && seen.failed_trials > listed.failed_trials) return false;
  return entry.flaky || partial ? std::ranges::includes(listed.symptoms, seen.symptoms)
                                : listed.symptoms == seen.symptoms;
}

absl::Status CheckDevice(const KnownFailures& known, std::string_view file,
                         std::string_view device) {
  if (known.device.empty() || known.device == device) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat(file, " has the failures of device ",
                                                 Quoted(known.device), ", and this run is on ",
                                                 Quoted(device), "; keep a file for each device"));
}

BaselineVerdict CompareWithKnown(const KnownFailures& known, RunOutcomes& run) {
  BaselineVerdict verdict;
  for (const auto& [id, outcome] : run.recorded()) {
    if (outcome.kind != CaseOutcome::kFailed || known.cases.contains(id)) continue;
    verdict.differences[id] = {BaselineVerdict::kNew, Describe(outcome)};
  }
  for (const auto& [id, entry] : known.cases) {
    const CaseOutcome outcome = run.Find(id);
    const bool failed = outcome.kind == CaseOutcome::kFailed;
    if (failed && Expects(entry, outcome.signature, outcome.partial)) {
      ++verdict.known;
      verdict.eased +=
          !outcome.partial && outcome.signature.failed_trials < entry.signature.failed_trials;
    } else if (failed || IsGone(entry, outcome)) {
      const bool passed = outcome.kind == CaseOutcome::kPassed;
      verdict.differences[id] = {
          failed   ? BaselineVerdict::kChanged
          : passed ? BaselineVerdict::kFixed
                   : BaselineVerdict::kVanished,
          absl::StrCat(Describe(outcome), "; was ", Describe(entry.signature))};
    } else if (outcome.kind == CaseOutcome::kOutside || outcome.partial) {
      ++verdict.unchecked;
    }
  }
  return verdict;
}

int ExitCodeUnderBaseline(const BaselineVerdict& verdict, const v1::RunEnd& end) {
  const bool completed = end.outcome() == v1::RunEnd::OUTCOME_COMPLETED ||
                         end.outcome() == v1::RunEnd::OUTCOME_BUDGET_SPENT;
  if (!completed && end.outcome() != v1::RunEnd::OUTCOME_NOTHING_SELECTED) return end.exit_code();
  if (!verdict.differences.empty()) return kExitFailed;
  const bool excused = completed && end.exit_code() == kExitFailed && verdict.known > 0;
  return excused ? kExitOk : end.exit_code();
}

void UpdateKnown(RunOutcomes& run, KnownFailures& known) {
  known.device = run.facts().device;
  std::vector<std::string> orphans;
  const auto adopt = [&](std::vector<std::string>& comments) {
    comments.insert(comments.begin(), orphans.begin(), orphans.end());
    orphans.clear();
  };
  for (auto entry = known.cases.begin(); entry != known.cases.end();) {
    adopt(entry->second.comments);
    if (IsGone(entry->second, run.Find(entry->first))) {
      orphans = std::move(entry->second.comments);
      entry = known.cases.erase(entry);
    } else {
      ++entry;
    }
  }
  adopt(known.tail);
  for (const auto& [id, outcome] : run.recorded()) {
    if (outcome.kind != CaseOutcome::kFailed || outcome.partial) continue;
    KnownFailure& entry = known.cases[id];
    const std::set<std::string>& symptoms = outcome.signature.symptoms;
    if (entry.flaky) {
      entry.signature.symptoms.insert(symptoms.begin(), symptoms.end());
    } else {
      entry.signature = outcome.signature;
    }
  }
}

}  // namespace torchcts
