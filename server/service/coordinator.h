// Takes runs from submission to their end. It knows neither gRPC nor SQL.
#pragma once

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <atomic>
#include <deque>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include "server/schedule/scheduler.h"
#include "server/service/access.h"
#include "server/service/feed.h"
#include "server/service/planning.h"
#include "server/service/run.h"
#include "server/store/store.h"

namespace torchcts {

struct CoordinatorOptions {
  std::filesystem::path built_in_contracts;
  std::filesystem::path collected_contracts;
  // Empty: none are kept.
  std::filesystem::path measured_costs;
  SchedulerOptions scheduler;
  // How long a run waits while no worker fits it.
  absl::Duration worker_wait = absl::Minutes(10);
  // False where a worker that is gone comes back within a lease's time, or never.
  bool workers_are_replaced = true;
  // A run that has had no watcher for this long is cancelled, unless it is detached.
  absl::Duration unwatched_grace = absl::Minutes(1);
  // One owner's unfinished runs.
  int max_queued_runs = 200;
  // Never goes back.
  std::function<absl::Time()> clock;
};

// For metrics. The totals count from the coordinator's start.
struct Statistics {
  std::map<v1::RunInfo::State, int64_t> runs;
  std::map<v1::WorkerInfo::State, int64_t> workers;
  int64_t watchers = 0;
  std::map<v1::Status, int64_t> results_total;
  std::map<v1::RunEnd::Outcome, int64_t> ended_total;
  int64_t lost_workers_total = 0;
  int64_t commits_total = 0;
  absl::Duration commit_time_total;
};

// Thread-safe. The methods mirror the RPCs, for callers whose role has been checked.
class Coordinator {
 public:
  // Resumes the store's unfinished runs. `store` must outlive it.
  static absl::StatusOr<std::unique_ptr<Coordinator>> Start(CoordinatorOptions options,
                                                            Store& store);
  ~Coordinator();

  // Acts on the time: lost workers, runs that waited too long, writes to try again. Call it
  // several times a second. It returns once what it did is written, or has failed to be.
  void Tick();
  // Makes the calls that are waiting return Unavailable. Unfinished runs stay in the store.
  void Stop();

  absl::StatusOr<v1::SubmitRunResponse> SubmitRun(const Caller& caller,
                                                  const v1::SubmitRunRequest& request);
  // Returns after the run's end, or once `send` returns false or `check` an error.
  absl::Status WatchRun(const v1::WatchRunRequest& request,
                        absl::FunctionRef<bool(const v1::WatchRunResponse&)> send,
                        absl::FunctionRef<absl::Status()> check);
  absl::StatusOr<v1::CancelRunResponse> CancelRun(const Caller& caller,
                                                  const v1::CancelRunRequest& request);
  absl::StatusOr<v1::GetRunResponse> GetRun(const v1::GetRunRequest& request);
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const v1::ListRunsRequest& request);

  absl::StatusOr<v1::LeaseTaskResponse> LeaseTask(const Caller& caller,
                                                  const v1::LeaseTaskRequest& request);
  absl::StatusOr<v1::ReportProgressResponse> ReportProgress(
      const Caller& caller, const v1::ReportProgressRequest& request);
  absl::StatusOr<v1::FinishTaskResponse> FinishTask(const Caller& caller,
                                                    const v1::FinishTaskRequest& request);
  absl::Status UploadCatalog(const v1::PackedCatalog& catalog);
  // The digest of the wheel that the worker may have.
  absl::StatusOr<std::string> LeasedWheel(const Caller& caller,
                                          const v1::DownloadWheelRequest& request);
  absl::StatusOr<v1::LeaveResponse> Leave(const Caller& caller, const v1::LeaveRequest& request);

  std::vector<v1::WorkerInfo> Workers();
  // Drains the workers of a name or a host; or with no state, resumes them. Returns their names.
  absl::StatusOr<std::vector<std::string>> HoldWorkers(const Caller& caller,
                                                       const std::string& name,
                                                       v1::WorkerInfo::State state,
                                                       const std::string& reason);
  Statistics GetStatistics();
  bool IsWritable();

 private:
  struct Run {
    // These never change, so the planning thread reads them with no lock.
    std::string id;
    v1::RunInfo submitted;
    RunRequest request;
    bool detached = false;

    RunLedger ledger;
    Pins pins;
    // Events that the ledger has, and that no commit has taken yet.
    std::vector<std::shared_ptr<LoggedEvent>> unsaved;
    size_t last_unsaved_bytes = 0;
    int64_t saved_sequence = 0;
    std::optional<v1::RunInfo> ended;
    Feed feed;

    bool begun = false;
    bool contract_requested = false;
    bool plan_requested = false;
    bool collection_requested = false;
    // Made, and waiting for the probes, which come first.
    std::vector<v1::WatchRunResponse> plan;
    // By dtype, for those being recorded: 0 to 1.
    std::map<std::string, double> recording;
    // The latest cases that were begun, until the next tick.
    std::deque<std::string> started;

    int watchers = 0;
    int brief_watchers = 0;
    absl::Time unwatched_since;
    std::optional<absl::Time> lacking_since;
    absl::Time last_served;
    // When its budget is spent.
    absl::Time deadline = absl::InfiniteFuture();
  };
  using RunPtr = std::shared_ptr<Run>;
  using Committed = std::shared_future<absl::Status>;

  Coordinator(CoordinatorOptions options, Store& store);

  // coordinator.cc: the life of a run.
  absl::Status Resume(StoredRun stored, std::span<const v1::StoredLease> leases)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Admit(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  RunPtr FindRun(const std::string& run_id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void End(Run& run, v1::RunEnd end) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Takes the results that are the first for one of `cases`.
  void Accept(Run& run, const google::protobuf::RepeatedPtrField<v1::CaseResult>& results,
              std::span<const int> cases, uint64_t attempt, const std::string& worker)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Takes whatever steps the run is ready for. Call it after any change.
  void Advance(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void TakeSteps(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // `spent` is what a restart finds used of its budget.
  void QueueCases(Run& run, std::span<const int> leased, absl::Duration spent)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void WakeWorkers() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void CheckPatience(Run& run, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // coordinator_commits.cc: one thread writes, many reports at a time.
  void Emit(Run& run, v1::WatchRunResponse event) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  // Of all that has been emitted so far. Wait for it with no lock held.
  Committed RequestCommit() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RunCommits();
  void GatherChanges(Changes& changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void Publish(const Changes& changes) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status NoteRefusal(const absl::Status& status) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  // coordinator_jobs.cc: what runs on the planning thread.
  void RunJobs();
  void AddJob(absl::AnyInvocable<void()> job) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestContract(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestPlan(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestCollection(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void RequestLearning(const RunPtr& run) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void EndFromJob(const RunPtr& run, v1::RunEnd end) ABSL_LOCKS_EXCLUDED(mu_);

  // coordinator_workers.cc.
  absl::Status Greet(const Caller& caller, const v1::Worker& worker)
      ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  v1::Task MakeTask(const Lease& lease) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status FinishLease(const Lease& lease, const v1::FinishTaskRequest& request,
                           v1::FinishTaskResponse& response) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  static void PostProgress(Run& run, const v1::ReportProgressRequest& request);
  absl::Duration HeartbeatInterval() const;

  // coordinator_status.cc.
  v1::RunInfo Describe(const Run& run, bool with_assignments) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  void PostNews(Run& run, absl::Time now) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);
  absl::Status SetHolds(std::span<const v1::WorkerInfo> holds) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  static absl::Status CheckProtocol(std::string_view peer, int protocol);
  static void Post(Run& run, std::string_view text, bool notice);

  const CoordinatorOptions options_;
  Store& store_;
  ContractShelf contracts_;  // The planning thread's alone.
  absl::Mutex submitting_;   // Taken before mu_.

  absl::Mutex mu_;
  Scheduler scheduler_ ABSL_GUARDED_BY(mu_);
  absl::CondVar work_offered_;
  uint64_t offers_told_ ABSL_GUARDED_BY(mu_) = 0;
  uint64_t epoch_ ABSL_GUARDED_BY(mu_);
  // Until their end is in the store. The scheduler has those that have not ended.
  std::map<std::string, RunPtr> runs_ ABSL_GUARDED_BY(mu_);
  Statistics statistics_ ABSL_GUARDED_BY(mu_);
  std::atomic<bool> stopping_ = false;  // Set under mu_.

  absl::CondVar job_added_;
  std::deque<absl::AnyInvocable<void()>> jobs_ ABSL_GUARDED_BY(mu_);

  absl::CondVar commit_requested_;
  std::vector<std::string> unsaved_runs_ ABSL_GUARDED_BY(mu_);
  std::promise<absl::Status> next_commit_ ABSL_GUARDED_BY(mu_);
  Committed next_committed_ ABSL_GUARDED_BY(mu_) = next_commit_.get_future();
  int commit_requests_ ABSL_GUARDED_BY(mu_) = 0;
  // Empty unless the last commit failed.
  std::string store_problem_ ABSL_GUARDED_BY(mu_);
  bool closing_ ABSL_GUARDED_BY(mu_) = false;

  std::thread planning_thread_;
  std::thread commit_thread_;
};

}  // namespace torchcts
