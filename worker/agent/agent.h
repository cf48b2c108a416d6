// A worker: it takes tasks from a coordinator, and has its executors do them.
#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/notification.h>

#include <atomic>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "proto/rpc/address.h"
#include "worker/agent/backend.h"
#include "worker/agent/coordinator_client.h"
#include "worker/agent/executor_pool.h"
#include "worker/agent/reporter.h"
#include "worker/agent/samples.h"

namespace torchcts {

struct AgentOptions {
  Address server;
  Backend backend;
  absl::Duration startup_limit = absl::Minutes(5);
  // It was started for one run, just now.
  bool is_private = false;
  // Hears how the executor's build goes, where one is needed.
  decltype(BuildListener::on_progress) on_build_progress;
};

class Agent {
 public:
  struct Ending {
    // Otherwise the coordinator refused this worker.
    bool device_unusable = false;
    v1::ExecutorReply::Fatal reason;
  };

  explicit Agent(AgentOptions options);

  // Works until it cannot go on.
  Ending Serve();

  // For another thread, in a process that is about to exit. After Interrupt(), no executor's death
  // is charged to a case.
  void Interrupt() { interrupted_ = true; }
  // Hands back the work in hand, if the worker has joined.
  void Leave(const std::string& problem);

 private:
  bool IsCancelled() const { return revoked_ || interrupted_; }
  absl::StatusOr<std::unique_ptr<Executor>> Spawn();
  void Introduce();
  Ending GiveUpDevice(std::string_view problem);
  // `outcome` gets what became of the task. The status is the coordinator's.
  absl::Status Work(const v1::Task& task, absl::Status& outcome);
  absl::Status Probe(const v1::Task::Probe& task, v1::FinishTaskRequest& finish);
  absl::StatusOr<v1::PackedCatalog> Prepare(const v1::Task::Prepare& task, Reporter& reporter,
                                            v1::FinishTaskRequest& finish);
  absl::Status RunCases(const v1::Task::Shard& shard, Reporter& reporter);

  const AgentOptions options_;
  std::atomic<bool> revoked_ = false;
  std::atomic<bool> interrupted_ = false;
  std::optional<TorchInstall> torch_;
  ExecutorPool pool_;
  Samples samples_;
  // Both are fixed once `joined_` is notified.
  std::optional<CoordinatorClient> client_;
  v1::Worker worker_;
  absl::Notification joined_;

  std::string run_id_;
  // By dtype, the digests of the corpora that were verified for this run.
  std::map<std::string, std::string> verified_;
};

}  // namespace torchcts
