#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/report/baseline_verdict.h"
#include "server/report/scorecard.h"
#include "server/report/spool.h"
#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// What is known of a run apart from its cases.
struct RunFacts {
  v1::RunSpec spec;
  absl::Time started;
  // The flags, beside --device, without which a case would not run the same again.
  std::vector<std::string> rerun_flags;
  bool report_skips = false;
  // Set for a run on a named coordinator.
  std::string run_id;
  // Set for a run that is fetched after its end.
  std::optional<absl::Time> ended_earlier;

  v1::DeviceInfo device;
  std::vector<v1::Probe> probes;
  v1::PlanSummary plan_summary;
  // Its outcome is unspecified while the run goes on.
  v1::RunEnd end;
  // Set at the end of a run with --baseline.
  std::optional<BaselineVerdict> baseline;
};

// A run so far, as its events told it.
class RunRecord {
 public:
  using ResultVisitor =
      absl::FunctionRef<void(const v1::PlannedCase&, const v1::CaseResult&, absl::Time finished)>;

  explicit RunRecord(RunFacts facts) : facts_(std::move(facts)) {}

  RunFacts& facts() { return facts_; }
  const RunFacts& facts() const { return facts_; }

  void AddPlanned(v1::PlannedCase planned);
  // Returns the result's case. Internal if the plan does not await this result.
  absl::StatusOr<const v1::PlannedCase*> AddResult(const v1::CaseResult& result, absl::Time now);

  // Returns the cases that a spent budget left out, which now count as not run.
  std::vector<const v1::PlannedCase*> SetEnd(const v1::RunEnd& end);

  const std::deque<v1::PlannedCase>& plan() const { return plan_; }
  // In the order of their arrival.
  absl::Status ForEachResult(ResultVisitor visit) const;
  const Scorecard& scorecard() const { return scorecard_; }

  int64_t cases_to_run() const { return std::ssize(finished_) + unfinished() + over_budget_; }
  int64_t unfinished() const { return std::ssize(awaited_); }
  int64_t deselected() const;
  // It came to its end by itself.
  bool finished() const;

  // The shell command that runs one trial again; with no trial, the case.
  std::string RerunCommand(const v1::CaseInfo& info, std::string_view trial) const;

 private:
  struct Finished {
    const v1::PlannedCase* planned;
    absl::Time time;
  };

  RunFacts facts_;
  std::deque<v1::PlannedCase> plan_;
  absl::flat_hash_map<std::string_view, const v1::PlannedCase*> awaited_;
  // One for each entry of results_.
  std::vector<Finished> finished_;
  int64_t over_budget_ = 0;
  Spool results_;
  Scorecard scorecard_;
};

}  // namespace torchcts
