#include "server/report/scorecard.h"

#include <absl/strings/str_split.h>

#include <algorithm>

#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

int64_t Counts::* Counter(const CaseRecord& record) {
  if (record.status.empty()) return record.skip_marked ? &Counts::skip_marked : &Counts::filtered;
  if (record.status == "PASS") return &Counts::passed;
  if (record.status == "FAIL") return &Counts::failed;
  return record.status == "SKIP" ? &Counts::skipped : &Counts::errors;
}

uint32_t ReasonGroupBit(const CaseRecord& record) {
  const std::string_view group = record.status.empty() ? ReasonGroup(record.reason) : "runtime";
  return 1U << (std::ranges::find(ReasonGroups(), group) - ReasonGroups().begin());
}

}  // namespace

void AddOutcome(const CaseRecord& record, Outcomes& outcomes) {
  if (record.status.empty() || record.status == "SKIP" || record.partial) return;
  outcomes[record.id] = {.failed = IsFailure(record.status), .max_error = record.max_error};
}

void Scorecard::Add(CaseRecord record) {
  const auto counter = Counter(record);
  const bool ran = !record.status.empty() && record.status != "SKIP";
  ++(total.*counter);
  ++(by_level[record.level].*counter);
  if (!record.dtype.empty()) ++(by_dtype[record.dtype].*counter);
  if (record.input_condition.starts_with("has_")) {
    ++(by_special_value[record.input_condition].*counter);
  }
  if (record.capability.empty()) record.capability = "inference";
  for (const std::string_view name : absl::StrSplit(record.capability, ',')) {
    ++(by_capability[std::string(name)].*counter);
  }
  // A case that needs several does not say which of them is missing.
  if (record.reason == "capability_not_declared" &&
      record.capability.find(',') == std::string::npos) {
    declined_capabilities.insert(record.capability);
  }
  if (record.suite == "opinfo") {
    Operator& entry = operators[record.op];
    ++(entry.counts.*counter);
    if (!ran) entry.reason_groups |= ReasonGroupBit(record);
  }

  if (!record.status.empty() && !record.check.empty()) {
    reach[record.suite + "/" + record.check][record.op] |= ran;
  }
  trials += record.trials;
  for (const auto& [reason, count] : record.left_out) left_out[reason] += count;
  if (record.status == "PASS") {
    ++passes_by_execution[record.execution.empty() ? "unknown" : record.execution];
    if (!record.quality_warning.empty()) quality_warnings[record.id] = record.quality_warning;
  }
  AddOutcome(record, outcomes);
  if (record.model) models.Add(record);

  if (!ran) {
    not_run.push_back({std::move(record.id), std::move(record.reason), std::move(record.detail)});
  } else if (record.failure) {
    causes.Add(record);
    const std::string id = record.id;
    listed_failures[id] = std::move(record);
    if (listed_failures.size() > kListedFailures) listed_failures.erase(--listed_failures.end());
  }
}

}  // namespace torchcts
