#pragma once

#include <optional>

#include "cli/compare/known_failures.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "cli/run_options.h"
#include "cli/session.h"
#include "server/report/results_directory.h"
#include "server/report/run_record.h"

namespace torchcts {

// Whether the artifacts can be written: found out now, and not after an hour's work.
absl::Status CheckOutputs(const RunOptions& options);

// Shows a run as it goes, and writes its artifacts. The arguments must outlive it.
class RunFollower final : public RunObserver {
 public:
  RunFollower(const RunOptions& options, const Request& request, absl::Time started,
              Console& console);

  // Reads the file of --baseline, if there is one. Call it before the first event.
  absl::Status ReadBaseline();

  void OnSubmitted(const std::string& run_id) override { run_.facts().run_id = run_id; }
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time now) override;
  void OnTick(absl::Time now) override;
  std::string Progress(absl::Time now, double& share) const override {
    return meter_.Describe(now, share);
  }

  // For a run that ended before its first event is heard.
  void NoteOver(absl::Time ended) { run_.facts().ended_earlier = ended; }

  // Returns the exit code.
  int Finish(const v1::RunEnd& end, absl::Time now);
  // Empty paths if there was nothing to keep.
  const ResultsDirectory::Written& written() const { return written_; }

 private:
  absl::Status OnDevice(const v1::DeviceInfo& device);
  absl::Status OnPlanSummary(const v1::PlanSummary& summary, absl::Time now);
  absl::Status OnResult(const v1::CaseResult& result, absl::Time now);
  void ShowResult(const v1::PlannedCase& planned, const v1::CaseResult& result);
  bool IsKnown(const v1::PlannedCase& planned, const v1::CaseResult& result) const;
  absl::Status ApplyBaseline();
  // Whether the run got far enough to be worth a place in the history.
  bool HasSomethingToKeep() const;
  absl::Status WriteArtifacts(absl::Time now);
  absl::Status WriteJunitFile(absl::Time now) const;

  const RunOptions& options_;
  const Request& request_;
  Console& console_;
  // Below 0 for -q, above for -v.
  const int verbosity_;
  RunRecord run_;
  ProgressMeter meter_;
  // Once the plan is known.
  std::optional<ResultsDirectory> directory_;
  ResultsDirectory::Written written_;
  bool snapshot_failed_ = false;
  std::optional<KnownFailures> known_;
  int64_t known_so_far_ = 0;
};

}  // namespace torchcts
