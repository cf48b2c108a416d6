// A worker: it takes tasks from a coordinator, and has its executors do them.
#pragma once

#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <atomic>
#include <map>
#include <optional>
#include <string>

#include "worker/agent/coordinator_client.h"
#include "worker/agent/reporter.h"
#include "worker/agent/run_sites.h"
#include "worker/agent/samples.h"
#include "worker/agent/workbench.h"

namespace torchcts {

struct AgentOptions {
  Endpoint server;
  WorkbenchOptions bench;
  // Empty: HOST/DEVICE:INDEX.
  std::string name;
  std::map<std::string, std::string> labels;
  bool allow_job_code = false;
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

  // These are for another thread.

  // Since it joined, or last had a task. Zero before that, and during a task.
  absl::Duration IdleTime() const;
  // In a process that is about to exit. After it, no executor's death is charged to a case.
  void Interrupt() { interrupted_ = true; }
  // Hands back the work in hand, if the worker has joined, and deletes the runs' files.
  void Leave(const std::string& problem);
  void DeleteFiles() const { sites_.RemoveAll(); }

 private:
  static constexpr size_t kMaxProblemBytes = 16 << 10;

  bool IsCancelled() const { return revoked_ || interrupted_; }
  void SetIdle(bool idle);
  Ending GiveUpDevice(std::string_view problem);
  // Describes the worker as it is now, under a new id if that has changed.
  absl::Status Join();
  // What a reply asks for beside a task. An error ends the worker.
  absl::Status Heed(const v1::LeaseTaskResponse& response, v1::LeaseTaskRequest& next);

  // `outcome` gets what became of the task. The status is the coordinator's.
  absl::Status Work(v1::Task task, absl::Status& outcome);
  // Points the task's settings at the folder that holds its custom code on this machine.
  absl::Status PlaceCustomCode(v1::Task& task);
  // The same for the recordings that the run brings.
  absl::Status PlaceRecordings(v1::Task& task);
  bool AllowsRecordings() const { return options_.allow_job_code || options_.bench.is_private; }
  // Leaves `finish` with `declined` if the run's own backend does not work here.
  absl::Status BeginRun(const v1::Task& task, v1::FinishTaskRequest& finish);
  absl::StatusOr<v1::DeviceInfo> LoadJobCode(const v1::Task& task);
  absl::Status Probe(const v1::Task::Probe& task, v1::FinishTaskRequest& finish);
  absl::StatusOr<v1::PackedCatalog> Prepare(const v1::Task::Prepare& task, Reporter& reporter,
                                            v1::FinishTaskRequest& finish);
  // `triage` is null in an ordinary run.
  absl::Status RunCases(const v1::Task::Shard& shard, const v1::TriageRequest* triage,
                        Reporter& reporter);

  const AgentOptions options_;
  std::atomic<bool> revoked_ = false;
  std::atomic<bool> interrupted_ = false;
  Workbench bench_;
  ExecutorPool& pool_ = bench_.pool();
  Samples samples_;
  RunSites sites_;

  // Only Serve()'s thread writes these, and so it reads them with no lock.
  mutable absl::Mutex mu_;
  std::optional<CoordinatorClient> client_;
  v1::Worker worker_;
  std::optional<absl::Time> idle_since_;

  // The run that the executors are set up for.
  std::string run_id_;
  // By dtype, the digests of the corpora that were verified for this run.
  std::map<std::string, std::string> verified_;
};

}  // namespace torchcts
