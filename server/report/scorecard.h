// The sums over a run's cases that the summary and the report show.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/report/case_record.h"
#include "server/report/causes.h"
#include "server/report/readiness.h"

namespace torchcts {

// Cases.
struct Counts {
  int64_t passed = 0;
  int64_t failed = 0;
  int64_t errors = 0;
  // At run time.
  int64_t skipped = 0;
  int64_t filtered = 0;
  int64_t skip_marked = 0;

  int64_t bad() const { return failed + errors; }
  int64_t results() const { return passed + bad() + skipped; }
  int64_t not_run() const { return filtered + skip_marked; }
};

// What is compared from one run to the next.
struct Outcome {
  bool failed = false;
  std::optional<double> max_error;

  bool IsLessExactThan(const Outcome& before) const {
    return before.max_error > 0 && max_error >= 2 * *before.max_error;
  }
};
using Outcomes = absl::flat_hash_map<std::string, Outcome>;

// The same whatever the order in which the cases are added.
struct Scorecard {
  static constexpr size_t kListedFailures = 20;

  struct Operator {
    Counts counts;
    // A bit for each of ReasonGroups().
    uint32_t reason_groups = 0;
  };
  struct NotRun {
    std::string id;
    std::string reason;
    std::string detail;
    auto operator<=>(const NotRun&) const = default;
  };

  void Add(CaseRecord record);

  Counts total;
  int64_t trials = 0;
  // Trials, by reason.
  std::map<std::string, int64_t> left_out;
  // Passed cases, by "native", "fallback" and "unknown".
  std::map<std::string, int64_t> passes_by_execution;

  // The opinfo suite's.
  absl::flat_hash_map<std::string, Operator> operators;
  std::map<std::string, Counts> by_capability;
  std::map<std::string, Counts> by_dtype;
  std::map<int, Counts> by_level;
  // "has_nan" and "has_inf".
  std::map<std::string, Counts> by_special_value;
  // By "suite/check": each operator that had a case, and whether any of its trials was compared.
  std::map<std::string, std::map<std::string, bool>> reach;
  // The capabilities that the manifest does not claim, as far as the cases show.
  std::set<std::string> declined_capabilities;

  CauseBook causes;
  ModelBook models;
  // Those with the first ids.
  std::map<std::string, CaseRecord> listed_failures;
  // By id.
  std::map<std::string, std::string> quality_warnings;
  // Those skipped at run time too.
  std::vector<NotRun> not_run;
  // Of the cases that ran whole, and were not skipped.
  Outcomes outcomes;
};

// Adds the record's outcome, if it has one that can be compared with another run's.
void AddOutcome(const CaseRecord& record, Outcomes& outcomes);

}  // namespace torchcts
