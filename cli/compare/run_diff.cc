#include "cli/compare/run_diff.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <set>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

// These follow from the PyTorch alone, whatever the backend and its manifest.
constexpr std::string_view kPyTorchReasons[] = {
    "cpu_contract_unsupported", "cpu_contract_pending",      "cpu_contract_unknown",
    "cpu_reference_failed",     "cpu_not_applicable",        "framework_bug",
    "coverage_excluded",        "coverage_strategy_pending", "unavailable_in_pytorch_runtime"};

// A case in one of the runs.
struct Side {
  CaseOutcome outcome;
  const std::string& version;
  const Contract* contract;

  bool ran() const {
    return outcome.kind == CaseOutcome::kPassed || outcome.kind == CaseOutcome::kFailed;
  }
  bool failed() const { return outcome.kind == CaseOutcome::kFailed; }
  bool unknown() const { return outcome.kind == CaseOutcome::kOutside || outcome.partial; }
};

// Why the PyTorch of `other` could not give the outcome that `side` has. Empty if it could.
std::string WhatPyTorchLacks(const Side& side, const Side& other, std::string_view dtype) {
  if (!side.ran()) return "";
  if (!other.ran() && Contains(kPyTorchReasons, other.outcome.reason)) {
    return absl::StrCat("PyTorch ", other.version, " gives nothing to compare with");
  }
  if (side.contract == nullptr || other.contract == nullptr) return "";
  const std::string& key = side.outcome.contract_key;
  if (other.outcome.reason == CaseOutcome::kAbsent &&
      side.contract->Lookup(key, dtype) == Contract::State::kSupported &&
      other.contract->Lookup(key, dtype) != Contract::State::kSupported) {
    return absl::StrCat("PyTorch ", other.version, " has no CPU result for ", key);
  }
  const std::string& overload = side.outcome.overload;
  if (side.failed() && other.outcome.kind == CaseOutcome::kPassed &&
      side.contract->Covers(overload, dtype) && !other.contract->Covers(overload, dtype)) {
    return absl::StrCat(overload, " is not tested with PyTorch ", other.version);
  }
  return "";
}

RunDiff::Kind KindOfChange(const Side& before, const Side& after) {
  if (after.failed()) return before.failed() ? RunDiff::kChanged : RunDiff::kNewFailure;
  if (!after.ran()) return RunDiff::kVanished;
  return before.ran() ? RunDiff::kFixed : RunDiff::kAppeared;
}

void AddCase(const std::string& id, const Side& before, const Side& after, RunDiff& diff) {
  if (!before.ran() && !after.ran()) return;
  const bool unknown = before.unknown() || after.unknown();
  if (unknown || (before.outcome.kind == after.outcome.kind &&
                  before.outcome.signature == after.outcome.signature)) {
    RunDiff::Count& count = unknown ? diff.not_compared : diff.same;
    ++count.cases;
    count.failing += after.failed();
    return;
  }
  RunDiff::Kind kind = KindOfChange(before, after);
  std::string text = absl::StrCat(Describe(before.outcome), " -> ", Describe(after.outcome));
  if (before.version != after.version) {
    const std::string_view dtype = std::string_view(id).substr(id.rfind('/') + 1);
    std::string why = WhatPyTorchLacks(after, before, dtype);
    if (why.empty()) why = WhatPyTorchLacks(before, after, dtype);
    if (!why.empty()) {
      kind = RunDiff::kByPyTorch;
      absl::StrAppend(&text, "; ", why);
    }
  }
  // A hint, and no excuse: nothing says that the trials which differ are those that fail.
  if (before.ran() && after.ran() && before.outcome.trials != after.outcome.trials) {
    absl::StrAppend(&text, "; its trials went from ", before.outcome.trials, " to ",
                    after.outcome.trials);
  }
  diff.changes[kind].push_back({id, std::move(text), after.failed()});
}

}  // namespace

RunDiff DiffRuns(RunOutcomes& before, RunOutcomes& after, const Contract* contract_before,
                 const Contract* contract_after) {
  std::set<std::string> ids;
  for (const RunOutcomes* run : {&before, &after}) {
    for (const auto& [id, outcome] : run->recorded()) {
      if (outcome.kind != CaseOutcome::kNotRun) ids.insert(id);
    }
  }
  RunDiff diff;
  for (const std::string& id : ids) {
    AddCase(id, {before.Find(id), before.facts().pytorch_version, contract_before},
            {after.Find(id), after.facts().pytorch_version, contract_after}, diff);
  }
  for (std::vector<RunDiff::Change>& changes : diff.changes) {
    std::ranges::stable_partition(changes, &RunDiff::Change::fails);
  }
  return diff;
}

}  // namespace torchcts
