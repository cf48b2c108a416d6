#include "server/report/deaths.h"

#include <absl/strings/match.h>

#include <nlohmann/json.hpp>

#include "proto/shared/blame.h"

namespace torchcts {

std::string_view FateOf(const CaseRecord& record) {
  const v1::Failure failure = record.failure.value_or(v1::Failure());
  const bool hung = failure.error_type() == "TimeoutError" || failure.death().timed_out();
  if (!hung && failure.error_type() != "ProcessCrash" && failure.death().signal().empty()) {
    return record.partial ? kUntried : kSurvived;
  }
  if (absl::StrContains(failure.message(), kSurvivesAlone)) return kVictim;
  return hung ? kTimedOut : kCrashed;
}

nlohmann::json IsolationEvidence(const RunRecord& run) {
  nlohmann::json fates = nlohmann::json::object();
  for (const v1::EarlierCrash& crash : run.facts().spec.earlier_crashes()) {
    fates[crash.case_id()] = kUntried;
  }
  if (fates.empty() && run.scorecard().total.errors == 0) return fates;
  const auto note = [&](const v1::PlannedCase& planned, const v1::CaseResult& result, absl::Time) {
    const bool died_before = fates.contains(result.id());
    if (!died_before && result.status() != v1::STATUS_ERROR) return;
    const std::string_view fate = FateOf(ResultRecord(planned, result, ""));
    if (died_before || (fate != kSurvived && fate != kUntried)) fates[result.id()] = fate;
  };
  run.ForEachResult(note).IgnoreError();  // Writing the records finds that out again.
  return fates;
}

}  // namespace torchcts
