#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <deque>
#include <functional>
#include <memory>
#include <optional>

#include "worker/agent/executor.h"

namespace torchcts {

using RunCase = v1::ExecutorRequest::RunCase;

// Keeps a worker supplied with an executor that works. Its errors are Cancelled, when the task was
// revoked; Aborted, when what it loads was rebuilt; and FailedPrecondition, when the device cannot
// be used.
class ExecutorPool {
 public:
  struct Options {
    std::function<absl::StatusOr<std::unique_ptr<Executor>>()> spawn;
    // Has `spawn` use the Python host for the rest of the run. False if that is no change.
    std::function<bool()> move_to_python = [] { return false; };
    // Asked once an executor has loaded.
    std::function<absl::Status()> check_unchanged = absl::OkStatus;
    // Also the limit on requests that are no trial, such as listing cases.
    absl::Duration startup_limit = absl::Minutes(5);
    // Once an executor has had to be replaced, keep another warming.
    bool slow_to_start = false;
  };
  enum class Use {
    // The pool makes no device call.
    kHost,
    // The device is checked first, where there is cause for doubt.
    kDevice,
  };

  explicit ExecutorPool(Options options) : options_(std::move(options)) {}

  // Unless it is `known_healthy`, a backend that fails its first health check is tested anyway.
  void BeginRun(const v1::RunSettings& settings, bool known_healthy);
  // Kills every executor, and starts no spare.
  void Clear();
  // The next executor may be of another build or device.
  void Forget() { hello_.reset(); }
  // Since the last BeginRun() or Clear().
  bool was_healthy() const { return baseline_ == Baseline::kHealthy; }

  // The current executor, or a new one. It is configured for the run.
  absl::StatusOr<Executor*> Get(Use use);
  // Sends one request, and discards the executor if it dies.
  absl::StatusOr<Answer> Ask(Use use, const v1::ExecutorRequest& request, absl::Duration limit);
  // Kills the current executor, and has the next one check the device.
  void Discard();
  // Kills the current executor, which did no wrong.
  void Retire();
  // Replaces the native host's executors by the Python host's. False if that cannot be done.
  bool MoveToPython();

  // The last cases that the current executor ran to their end, the latest last.
  const std::deque<RunCase>& history() const { return history_; }
  void NoteFinished(const RunCase& request);

  // The first executor's. Valid after a Get() has succeeded.
  const v1::ExecutorReply::Hello& hello() const { return *hello_; }
  // What the last executor that refused to start said.
  const v1::ExecutorReply::Fatal& refusal() const { return refusal_; }
  const v1::RunSettings& settings() const { return settings_; }
  absl::Duration trial_limit() const;
  // What diagnoses may still take in this run. Each case adds its own time, so that a backend which
  // fails everything takes at most about twice as long.
  absl::Duration& diagnosis_credit() { return diagnosis_credit_; }
  absl::Duration startup_limit() const { return options_.startup_limit; }

 private:
  // What the health check said before the run's first case.
  enum class Baseline { kUnknown, kHealthy, kUnhealthy };

  // Starts an executor for a later Get(), and does not wait for it.
  absl::Status Warm();
  absl::Status Prepare(Use use);
  absl::Status Start();
  absl::Status CheckHealth();
  void Configure();

  Options options_;
  v1::RunSettings settings_;
  std::optional<v1::ExecutorReply::Hello> hello_;
  v1::ExecutorReply::Fatal refusal_;
  std::unique_ptr<Executor> current_;
  std::unique_ptr<Executor> spare_;
  bool wants_spare_ = false;
  absl::Duration diagnosis_credit_;
  std::deque<RunCase> history_;
  Baseline baseline_ = Baseline::kUnknown;
  bool in_doubt_ = true;
};

}  // namespace torchcts
