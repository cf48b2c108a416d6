#pragma once

#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <deque>
#include <filesystem>
#include <future>
#include <string>
#include <string_view>

#include "server/report/history.h"
#include "server/report/run_record.h"

namespace torchcts {

// Writes one run's artifacts, each by rename. Until Refresh() has something to save or Finish() is
// called, no file changes.
class ResultsDirectory {
 public:
  struct Written {
    std::filesystem::path result;
    std::filesystem::path report;
  };

  // `run` must know its device and its plan, and outlive this.
  ResultsDirectory(std::filesystem::path folder, const RunRecord& run);

  // Whether the history can be written, for a run that has not begun.
  absl::Status CheckWritable() const;

  // For the run log. A case is counted once, whether its start or its result is heard of first.
  void NoteStart(const std::string& id, absl::Time now);

  // Brings the run log and the snapshot up to date, unless that was done too recently.
  absl::Status Refresh(absl::Time now);

  // Writes everything for a run that has ended.
  absl::StatusOr<Written> Finish(absl::Time now);

 private:
  std::filesystem::path Path(std::string_view suffix) const;
  absl::Status WriteRunLog();
  absl::Status WriteDiagnostics() const;
  // The name of the probes' file. Empty if no probe failed.
  std::string ProbeFileName() const;

  std::filesystem::path folder_;
  const RunRecord& run_;
  std::string prefix_;
  // Read while the run goes on.
  std::future<Baseline> baseline_;

  absl::flat_hash_set<std::string> started_;
  std::deque<std::string> log_lines_;
  size_t logged_starts_ = 0;
  int64_t saved_results_ = 0;
  absl::Time next_log_ = absl::InfinitePast();
  absl::Time next_snapshot_;
};

}  // namespace torchcts
