// Takes runs from submission to their end. It knows neither gRPC nor SQL.
#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <deque>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/schedule/scheduler.h"
#include "server/service/feed.h"
#include "server/service/planning.h"
#include "server/service/run.h"
#include "server/store/store.h"

namespace torchcts {

struct CoordinatorOptions {
  std::filesystem::path built_in_contracts;
  std::filesystem::path collected_contracts;
  SchedulerOptions scheduler;
  // How long a run waits while no worker fits it.
  absl::Duration worker_wait = absl::Minutes(10);
  // False where a worker that is gone comes back within a lease's time, or never.
  bool workers_are_replaced = true;
  // A run that has had no watcher for this long is cancelled.
  absl::Duration unwatched_grace = absl::Minutes(1);
  // Never goes back.
  std::function<absl::Time()> clock;
};

// Thread-safe. The methods mirror the RPCs of run_service.proto and worker_service.proto.
class Coordinator {
 public:
  // Resumes the store's unfinished runs. `store` must outlive it.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(CoordinatorOptions options,
                                                            Store& store);
  ~Coordinator();

  // Acts on the time: lost workers, runs that waited too long, writes to try again. Call it
  // several times a second.
  void Tick();
  // Makes the calls that are waiting return Unavailable. Unfinished runs stay in the store.
  void Stop();

  absl::StatusOr<v1::SubmitRunResponse> SubmitRun(const v1::SubmitRunRequest& request);
  // Returns after the run's end, or once `send` returns false or `is_cancelled` true.
  absl::Status WatchRun(const v1::WatchRunRequest& request,
                        absl::FunctionRef<bool(const v1::WatchRunResponse&)> send,
                        absl::FunctionRef<bool()> is_cancelled);
  absl::StatusOr<v1::CancelRunResponse> CancelRun(const v1::CancelRunRequest& request);

  absl::StatusOr<v1::LeaseTaskResponse> LeaseTask(const v1::LeaseTaskRequest& request);
  absl::StatusOr<v1::ReportProgressResponse> ReportProgress(
      const v1::ReportProgressRequest& request);
  absl::StatusOr<v1::FinishTaskResponse> FinishTask(const v1::FinishTaskRequest& request);
  absl::Status UploadCatalog(const v1::PackedCatalog& catalog);
  absl::StatusOr<v1::LeaveResponse> Leave(const v1::LeaveRequest& request);

 private:
  struct Run {
    // These never change, so the planning thread reads them with no lock.
    std::string id;
    RunRequest request;

    RunLedger ledger;
    Pins pins;
    // Events that the ledger has and the store lacks: only while the store refuses writes.
    std::vector<NewEvent> unsaved;
    bool store_refused = false;
    Feed feed;

    bool contract_requested = false;
    bool plan_requested = false;
    bool collection_requested = false;
    // Made, and waiting for the probes, which come first.
    std::vector<v1::WatchRunResponse> plan;
    // By dtype, for those being recorded: 0 to 1.
    std::map<std::string, double> recording;

    int watchers = 0;
    absl::Time unwatched_since;
    std::optional<absl::Time> waiting_since;
    absl::Time waiting_told = absl::InfinitePast();
  };
  using RunPtr = std::shared_ptr<Run>;

  Coordinator(CoordinatorOptions options, Store& store);

  // coordinator.cc: the life of a run.
  absl::Status Resume(StoredRun stored) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Admit(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  RunPtr FindRun(const std::string& run_id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  std::vector<RunPtr> LiveRuns() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Emit(Run& run, v1::WatchRunResponse event, uint64_t attempt = 0)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void End(Run& run, v1::RunEnd end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Accept(Run& run, const google::protobuf::RepeatedPtrField<v1::CaseResult>& results,
              uint64_t attempt) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Takes whatever steps the run is ready for, and saves its events. Call it after any change.
  absl::Status Advance(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void TakeSteps(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status Save(Run& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void CheckPatience(Run& run, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // coordinator_jobs.cc: what runs on the planning thread.
  void RunJobs();
  void RequestContract(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestPlan(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestCollection(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void EndFromJob(const RunPtr& run, v1::RunEnd end) ABSL_LOCKS_EXCLUDED(mu_);

  // coordinator_workers.cc.
  absl::Status Greet(const v1::Worker& worker) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  v1::Task MakeTask(const Lease& lease) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  static void PostProgress(Run& run, const v1::ReportProgressRequest& request);
  absl::Duration HeartbeatInterval() const;

  static absl::Status CheckProtocol(std::string_view peer, int protocol);
  static void Post(Run& run, std::string_view text, bool notice);

  const CoordinatorOptions options_;
  Store& store_;
  ContractShelf contracts_;  // The planning thread's alone.

  absl::Mutex mu_;
  absl::CondVar work_offered_;
  Scheduler scheduler_ ABSL_GUARDED_BY(mu_);
  // Until their end is in the store. The scheduler has those that have not ended.
  std::map<std::string, RunPtr> runs_ ABSL_GUARDED_BY(mu_);
  std::deque<absl::AnyInvocable<void()>> jobs_ ABSL_GUARDED_BY(mu_);
  bool stopping_ ABSL_GUARDED_BY(mu_) = false;

  std::thread planning_thread_;
};

}  // namespace torchcts
