#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <deque>
#include <string>
#include <thread>

#include "torchcts/v1/worker_service.pb.h"
#include "worker/agent/coordinator_client.h"

namespace torchcts {

// Keeps one task's lease alive, and sends its results in batches, from a thread of its own: the
// executor never waits for a commit. Thread-safe.
class Reporter {
 public:
  // Sets `revoked` once the task is to be dropped.
  Reporter(CoordinatorClient& client, const v1::Worker& worker, const v1::Task& task,
           std::atomic<bool>& revoked);
  // Drops what has not been flushed.
  ~Reporter();

  void Started(const std::string& case_id);
  void AddResult(v1::CaseResult result);
  void AddNotice(const std::string& text);
  void Recording(const std::string& dtype, int64_t done, int64_t total);

  bool should_yield() const { return should_yield_; }

  // Returns once the coordinator has committed all that was added, or has refused it.
  absl::Status Flush();

 private:
  void Loop();
  bool HasNews() const ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  v1::ReportProgressRequest TakeBatch() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  CoordinatorClient& client_;
  std::atomic<bool>& revoked_;
  std::atomic<bool> should_yield_ = false;
  const absl::Duration heartbeat_;
  const absl::Duration batch_time_;
  v1::ReportProgressRequest heading_;  // What every report says.

  absl::Mutex mu_;
  v1::ReportProgressRequest news_ ABSL_GUARDED_BY(mu_);  // All but results.
  std::deque<v1::CaseResult> results_ ABSL_GUARDED_BY(mu_);
  bool urgent_ ABSL_GUARDED_BY(mu_) = false;
  bool sending_ ABSL_GUARDED_BY(mu_) = false;
  bool closing_ ABSL_GUARDED_BY(mu_) = false;
  absl::Status status_ ABSL_GUARDED_BY(mu_);

  std::thread thread_;
};

}  // namespace torchcts
