// What is told of runs and workers, and what an admin does to workers.
#include <absl/strings/str_cat.h>

#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/names.h"
#include "server/service/coordinator.h"
#include "server/service/paging.h"

namespace torchcts {

using v1::WorkerInfo;

v1::RunInfo Coordinator::Describe(const Run& run, bool with_assignments) {
  v1::RunInfo info = run.submitted;
  if (run.begun) info.set_state(v1::RunInfo::STATE_RUNNING);
  if (run.ledger.device()) info.set_device(run.ledger.device()->device_name());
  info.set_cases(run.ledger.to_run());
  info.set_finished(run.ledger.finished());
  info.set_passed(run.ledger.passed());
  info.set_failed(run.ledger.failed());
  if (!run.ledger.ended()) {
    info.set_workers(scheduler_.WorkersOn(run.id));
    info.set_waiting_for(TextHead(scheduler_.WaitingFor(run.id), 2048));
    if (with_assignments) {
      for (v1::Assignment& assignment : scheduler_.Assignments(run.id, options_.clock())) {
        *info.add_assignments() = std::move(assignment);
      }
    }
  }
  if (!store_problem_.empty()) info.set_waiting_for("the coordinator's store: " + store_problem_);
  return info;
}

void Coordinator::PostNews(Run& run, absl::Time now) {
  constexpr absl::Duration kQuietWait = absl::Seconds(3);  // Workers take this long to start.
  if (scheduler_.WorkersOn(run.id) > 0) run.last_served = now;
  if (run.watchers == 0) return;
  if (!run.started.empty()) {
    v1::WatchRunResponse event;
    event.mutable_started()->mutable_case_ids()->Assign(run.started.begin(), run.started.end());
    run.started.clear();
    run.feed.Post(std::move(event));
  }
  if (run.brief_watchers > 0) {
    v1::WatchRunResponse event;
    *event.mutable_status() = Describe(run, /*with_assignments=*/true);
    run.feed.Post(std::move(event));
  }
  // On every tick, since any other event takes its place.
  if (now - run.last_served >= std::min(kQuietWait, options_.worker_wait / 4) &&
      store_problem_.empty() && !run.collection_requested) {
    const bool starting = !options_.workers_are_replaced && scheduler_.workers() == 0;
    Post(run, starting ? "starting the backend" : "waiting for " + scheduler_.WaitingFor(run.id),
         /*notice=*/false);
  }
}

absl::StatusOr<v1::GetRunResponse> Coordinator::GetRun(const v1::GetRunRequest& request) {
  v1::GetRunResponse response;
  {
    absl::MutexLock lock(mu_);
    if (const RunPtr run = FindRun(request.run_id())) {
      *response.mutable_run() = Describe(*run, /*with_assignments=*/true);
    }
  }
  // After the above, so that a run which is not live has its end there.
  ASSIGN_OR_RETURN(StoredRun stored, store_.GetRun(request.run_id()));
  *response.mutable_spec() = std::move(stored.spec);
  if (!response.has_run() || stored.info.has_end())
    *response.mutable_run() = std::move(stored.info);
  return response;
}

absl::StatusOr<v1::ListRunsResponse> Coordinator::ListRuns(const v1::ListRunsRequest& request) {
  ASSIGN_OR_RETURN(const PageRequest page, PageOf(request));
  ASSIGN_OR_RETURN(v1::ListRunsResponse response,
                   store_.ListRuns(request, page.position, page.size));
  absl::MutexLock lock(mu_);
  for (v1::RunInfo& info : *response.mutable_runs()) {
    const RunPtr run = FindRun(info.id());
    if (run && !info.has_end()) info = Describe(*run, /*with_assignments=*/false);
  }
  return response;
}

std::vector<WorkerInfo> Coordinator::Workers() {
  absl::MutexLock lock(mu_);
  return scheduler_.Workers();
}

absl::StatusOr<std::vector<std::string>> Coordinator::HoldWorkers(const Caller& caller,
                                                                  const std::string& name,
                                                                  WorkerInfo::State state,
                                                                  const std::string& reason) {
  constexpr size_t kMaxReasonBytes = 1024;
  absl::MutexLock lock(mu_);
  std::vector<std::string> names;
  std::vector<WorkerInfo> holds;
  for (const WorkerInfo& worker : scheduler_.Workers()) {
    if (name.empty() || (worker.name() != name && worker.host() != name)) continue;
    if (!names.empty() && names.back() == worker.name()) continue;
    names.push_back(worker.name());
    // A drain must not hide why a device was taken out.
    if (worker.state() == WorkerInfo::STATE_QUARANTINED && state == WorkerInfo::STATE_DRAINED)
      continue;
    WorkerInfo& hold = holds.emplace_back();
    hold.set_name(worker.name());
    hold.set_host(worker.host());
    hold.set_state(state);
    hold.set_reason(TextHead(reason, kMaxReasonBytes));
  }
  if (names.empty()) {
    return absl::NotFoundError(absl::StrCat("no worker or host is named ", Quoted(name),
                                            "; `torchcts workers` lists them"));
  }
  RETURN_IF_ERROR(SetHolds(holds));
  for (const WorkerInfo& hold : holds) {
    LogInfo(absl::StrCat("worker ", hold.name(),
                         state == WorkerInfo::STATE_DRAINED ? " drained by " : " resumed by ",
                         caller.name));
  }
  return names;
}

absl::Status Coordinator::SetHolds(std::span<const WorkerInfo> holds) {
  RETURN_IF_ERROR(store_.SetHolds(holds));
  for (const WorkerInfo& hold : holds) scheduler_.SetHold(hold);
  WakeWorkers();
  return absl::OkStatus();
}

Statistics Coordinator::GetStatistics() {
  absl::MutexLock lock(mu_);
  Statistics statistics = statistics_;
  for (const auto& [id, run] : runs_) {
    ++statistics.runs[run->begun ? v1::RunInfo::STATE_RUNNING : v1::RunInfo::STATE_QUEUED];
    statistics.watchers += run->watchers;
  }
  for (const WorkerInfo& worker : scheduler_.Workers()) ++statistics.workers[worker.state()];
  return statistics;
}

bool Coordinator::IsWritable() {
  absl::MutexLock lock(mu_);
  return store_problem_.empty();
}

}  // namespace torchcts
