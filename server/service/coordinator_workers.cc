// The coordinator's side of WorkerService.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {

absl::StatusOr<v1::LeaseTaskResponse> Coordinator::LeaseTask(const v1::LeaseTaskRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(request.worker()));
  for (const RunPtr& run : LiveRuns()) {
    if (!run->ledger.device()) Advance(run).IgnoreError();  // Tick() tries again.
  }
  // An idle worker's calls are its heartbeat, so none may last long.
  const absl::Time deadline = absl::Now() + HeartbeatInterval();
  v1::LeaseTaskResponse response;
  do {
    if (stopping_) return absl::UnavailableError("the coordinator is stopping");
    const bool store_refuses =
        std::ranges::any_of(runs_, [](const auto& entry) { return entry.second->store_refused; });
    if (const Lease* lease = store_refuses ? nullptr : scheduler_.Acquire(request.worker().id())) {
      *response.mutable_task() = MakeTask(*lease);
      break;
    }
  } while (!work_offered_.WaitWithDeadline(&mu_, deadline));
  return response;
}

absl::StatusOr<v1::ReportProgressResponse> Coordinator::ReportProgress(
    const v1::ReportProgressRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(request.worker()));
  if (const RunPtr run = FindRun(request.run_id())) {
    // Results outlive their lease, as after a restart, but must come from the run's own build.
    if (!run->ledger.ended() && scheduler_.Fits(run->id, request.worker())) {
      PostProgress(*run, request);
      Accept(*run, request.results(), request.lease_id());
    }
    // Also where every result is a repeat: the first copy may not be in the store yet.
    if (!request.results().empty()) RETURN_IF_ERROR(Advance(run));
  }
  v1::ReportProgressResponse response;
  response.set_revoked(scheduler_.Find(request.worker().id(), request.lease_id()) == nullptr);
  return response;
}

absl::StatusOr<v1::FinishTaskResponse> Coordinator::FinishTask(
    const v1::FinishTaskRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(request.worker()));
  v1::FinishTaskResponse response;
  const Lease* lease = scheduler_.Find(request.worker().id(), request.lease_id());
  if (lease == nullptr) return response;
  const RunPtr run = FindRun(lease->run_id);
  const auto is = [&](Chore::Kind kind) { return lease->chore && lease->chore->kind == kind; };

  if (request.has_problem()) {
    End(*run, MakeEnd(v1::RunEnd::OUTCOME_INTERNAL_ERROR, request.problem()));
  } else if (request.has_probed() && is(Chore::Kind::kProbe)) {
    v1::WatchRunResponse event;
    *event.mutable_probes()->mutable_probes() = request.probed().probes();
    Emit(*run, std::move(event));
    scheduler_.FinishChore(request.worker().id());
  } else if (request.has_prepared() && is(Chore::Kind::kPrepare)) {
    ASSIGN_OR_RETURN(const bool known, store_.HasCatalog(request.prepared().catalog_digest()));
    response.set_catalog_wanted(!known);
    if (!known) return response;
    const std::string dtype = lease->chore->dtype;
    RETURN_IF_ERROR(store_.Pin(run->id, dtype, request.prepared()));
    run->pins[dtype] = request.prepared();
    run->recording.erase(dtype);
    scheduler_.FinishChore(request.worker().id());
  } else {
    return absl::InvalidArgumentError("the outcome does not belong to the leased task");
  }
  RETURN_IF_ERROR(Advance(run));
  return response;
}

absl::Status Coordinator::UploadCatalog(const v1::PackedCatalog& catalog) {
  if (catalog.digest().empty() || catalog.parts().empty()) {
    return absl::InvalidArgumentError("a catalog needs a digest and at least one part");
  }
  absl::Status stored = store_.PutCatalog(catalog);
  if (absl::IsUnavailable(stored)) {
    absl::MutexLock lock(mu_);
    for (const auto& [id, run] : runs_) {
      Post(*run, absl::StrCat("waiting until the coordinator can write to ", stored.message()),
           /*notice=*/false);
    }
  }
  return stored;
}

absl::StatusOr<v1::LeaveResponse> Coordinator::Leave(const v1::LeaveRequest& request) {
  RETURN_IF_ERROR(CheckProtocol("worker", request.worker().protocol()));
  {
    absl::MutexLock lock(mu_);
    scheduler_.Leave(request.worker(), request.problem(), options_.clock());
  }
  LogInfo(absl::StrCat("worker ", request.worker().name(), " left. ", request.problem()));
  Tick();
  return v1::LeaveResponse();
}

absl::Status Coordinator::Greet(const v1::Worker& worker) {
  RETURN_IF_ERROR(CheckProtocol("worker", worker.protocol()));
  if (worker.id().empty()) return absl::InvalidArgumentError("a worker needs an id");
  if (!scheduler_.Touch(worker, options_.clock())) {
    return absl::FailedPreconditionError(absl::StrCat("worker ", worker.name(), " has left"));
  }
  return absl::OkStatus();
}

v1::Task Coordinator::MakeTask(const Lease& lease) {
  const Run& run = *FindRun(lease.run_id);
  v1::Task task;
  task.set_run_id(run.id);
  task.set_lease_id(lease.id);
  *task.mutable_settings() = run.request.settings;
  task.set_heartbeat_seconds(absl::ToDoubleSeconds(HeartbeatInterval()));
  if (!lease.chore) {
    v1::Task::Shard& shard = *task.mutable_shard();
    for (int index : lease.cases) *shard.add_cases() = run.ledger.ShardCase(index);
    for (const auto& [dtype, pin] : run.pins) {
      if (!pin.corpus_digest().empty()) {
        (*shard.mutable_corpus_digests())[dtype] = pin.corpus_digest();
      }
    }
  } else if (lease.chore->kind == Chore::Kind::kProbe) {
    *task.mutable_probe() = *run.request.probe;
  } else {
    task.mutable_prepare()->set_dtype(lease.chore->dtype);
    task.mutable_prepare()->set_force(run.request.spec.mode() == v1::RunSpec::MODE_SYNC_SAMPLES);
  }
  return task;
}

void Coordinator::PostProgress(Run& run, const v1::ReportProgressRequest& request) {
  for (const std::string& notice : request.notices()) Post(run, notice, /*notice=*/true);
  if (!request.started().empty()) {
    v1::WatchRunResponse event;
    *event.mutable_started()->mutable_case_ids() = request.started();
    run.feed.Post(std::move(event));
  }
  if (!request.has_recording()) return;

  // One measure over all dtypes, however many workers are recording.
  constexpr int64_t kSteps = 100;
  const auto& recording = request.recording();
  const double part = static_cast<double>(recording.done()) /
                      static_cast<double>(std::max<int64_t>(recording.total(), 1));
  run.recording[recording.dtype()] = std::clamp(part, 0.0, 1.0);
  double done = 0;
  for (const std::string& dtype : run.request.dtypes) {
    const auto place = run.recording.find(dtype);
    done += place != run.recording.end() ? place->second : run.pins.contains(dtype);
  }
  v1::WatchRunResponse event;
  v1::WatchRunResponse::Activity& activity = *event.mutable_activity();
  activity.set_text(absl::StrCat("recording PyTorch's samples for ", run.recording.begin()->first));
  activity.set_done(static_cast<int64_t>(done * kSteps));
  activity.set_total(std::ssize(run.request.dtypes) * kSteps);
  run.feed.Post(std::move(event));
}

absl::Duration Coordinator::HeartbeatInterval() const {
  // A heartbeat also tells a worker that its run was cancelled, so it is never rare.
  return std::min(options_.scheduler.lease_timeout / 4, absl::Milliseconds(500));
}

}  // namespace torchcts
