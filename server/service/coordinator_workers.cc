// The coordinator's side of WorkerService.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "proto/shared/digest.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/plan/resources.h"
#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {
namespace {

constexpr size_t kMaxReasonBytes = 1024;

absl::Status CheckWorker(const v1::Worker& worker) {
  constexpr size_t kMaxBytes = 16 << 10;
  if (worker.id().empty() || worker.ByteSizeLong() > kMaxBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("a worker needs an id, and may say ", kMaxBytes, " bytes of itself"));
  }
  constexpr size_t kMaxNameBytes = 256;  // Every result repeats it.
  if (worker.name().size() > kMaxNameBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("--name may have at most ", kMaxNameBytes, " bytes"));
  }
  for (const auto& [key, value] : worker.labels()) {
    RETURN_IF_ERROR(CheckName("a key of --label", key));
    if (!IsBuiltInKey(key)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--label ", key, ": workers state that by themselves; use another key"));
  }
  return absl::OkStatus();
}

void AddFiles(const v1::RunSpec& spec, v1::Task& task) {
  if (task.settings().has_custom_code()) *task.mutable_custom_files() = spec.custom_code().files();
  for (const std::string& name : task.settings().replay().sent())
    (*task.mutable_recordings())[name] = spec.recordings().at(name);
}

}  // namespace

absl::StatusOr<v1::LeaseTaskResponse> Coordinator::LeaseTask(const Caller& caller,
                                                             const v1::LeaseTaskRequest& request) {
  const v1::Worker& worker = request.worker();
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(caller, worker));
  scheduler_.Release(worker.id());
  if (!request.wedged().empty()) {
    v1::WorkerInfo hold;
    hold.set_name(worker.name());
    hold.set_host(worker.host());
    hold.set_state(v1::WorkerInfo::STATE_QUARANTINED);
    hold.set_reason(TextHead(request.wedged(), kMaxReasonBytes));
    RETURN_IF_ERROR(SetHolds({&hold, 1}));
    LogWarning(absl::StrCat("worker ", worker.name(), " is quarantined: ", hold.reason()));
  }
  // An idle worker's calls are its heartbeat, so none may last long.
  const absl::Time deadline = absl::Now() + HeartbeatInterval();
  v1::LeaseTaskResponse response;
  do {
    if (stopping_) return absl::UnavailableError("the coordinator is stopping");
    const v1::WorkerInfo* hold = scheduler_.FindHold(worker.name());
    response.set_quarantined(hold != nullptr && hold->state() == v1::WorkerInfo::STATE_QUARANTINED);
    if (response.quarantined() != request.standing_by()) break;
    if (request.standing_by() || !store_problem_.empty()) continue;
    // A private worker is as new as its run.
    const uint64_t epoch = options_.workers_are_replaced ? request.epoch() : epoch_;
    for (const std::string& run_id : scheduler_.Bind(worker.id(), epoch)) Advance(FindRun(run_id));
    if (const Lease* lease = scheduler_.Acquire(worker.id(), options_.clock())) {
      *response.mutable_task() = MakeTask(*lease);
      if (std::ranges::count(request.kept_runs(), lease->run_id) == 0) {
        AddFiles(FindRun(lease->run_id)->request.spec, *response.mutable_task());
      }
      RequestCommit();
    }
    WakeWorkers();
    if (response.has_task() || epoch != epoch_) break;
  } while (!work_offered_.WaitWithDeadline(&mu_, deadline));
  response.set_epoch(epoch_);
  for (const std::string& run_id : request.kept_runs()) {
    if (!runs_.contains(run_id)) response.add_ended_runs(run_id);
  }
  return response;
}

absl::StatusOr<v1::ReportProgressResponse> Coordinator::ReportProgress(
    const Caller& caller, const v1::ReportProgressRequest& request) {
  const v1::Worker& worker = request.worker();
  absl::ReleasableMutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(caller, worker));
  const absl::Time now = options_.clock();
  if (const Lease* lease = scheduler_.Find(worker.id(), request.lease_id())) {
    const RunPtr run = FindRun(lease->run_id);
    PostProgress(*run, request);
    if (!request.started().empty())
      scheduler_.NoteCase(worker.id(), TextHead(*request.started().rbegin(), kMaxReasonBytes), now);
    Accept(*run, request.results(), lease->cases, lease->id, worker.name());
    Advance(run);
  }
  v1::ReportProgressResponse response;
  response.set_revoked(scheduler_.Find(worker.id(), request.lease_id()) == nullptr);
  response.set_yield(!response.revoked() && scheduler_.ShouldYield(worker.id(), now));
  if (request.results().empty()) return response;
  // Also where every result is a repeat: the first copy may not be in the store yet.
  const Committed committed = RequestCommit();
  lock.Release();
  RETURN_IF_ERROR(committed.get());
  return response;
}

absl::StatusOr<v1::FinishTaskResponse> Coordinator::FinishTask(
    const Caller& caller, const v1::FinishTaskRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(caller, request.worker()));
  v1::FinishTaskResponse response;
  if (const Lease* lease = scheduler_.Find(request.worker().id(), request.lease_id())) {
    const RunPtr run = FindRun(lease->run_id);
    const absl::Status finished = FinishLease(*lease, request, response);
    if (absl::IsUnavailable(finished)) {
      Post(*run, absl::StrCat("waiting until the coordinator can write to ", finished.message()),
           /*notice=*/false);
    }
    RETURN_IF_ERROR(finished);
    Advance(run);
  }
  return response;
}

absl::Status Coordinator::FinishLease(const Lease& lease, const v1::FinishTaskRequest& request,
                                      v1::FinishTaskResponse& response) {
  Run& run = *FindRun(lease.run_id);
  const v1::Worker& worker = request.worker();
  const auto is = [&](Chore::Kind kind) { return lease.chore && lease.chore->kind == kind; };
  if (request.has_declined() && is(Chore::Kind::kSetUp)) {
    End(run, MakeEnd(v1::RunEnd::OUTCOME_DEVICE_UNUSABLE,
                     absl::StrCat("on worker ", worker.name(), ", ", request.declined())));
    return absl::OkStatus();
  }
  if (request.has_declined() || request.has_problem()) {
    const std::string why = TextTail(request.declined() + request.problem(), kMaxReasonBytes);
    scheduler_.Decline(worker.id(), why);
    if (request.has_problem() && !scheduler_.HasFit(run.id)) {
      End(run, MakeEnd(v1::RunEnd::OUTCOME_INTERNAL_ERROR, request.problem()));
    } else {
      Post(run, absl::StrCat("worker ", worker.name(), " stays out of the run: ", why), true);
    }
    return absl::OkStatus();
  }

  if (request.has_device() && is(Chore::Kind::kSetUp)) {
    scheduler_.FinishSetUp(run.id, request.device());
  } else if (request.has_probed() && is(Chore::Kind::kProbe)) {
    v1::WatchRunResponse event;
    *event.mutable_probes()->mutable_probes() = request.probed().probes();
    *event.mutable_probes()->mutable_overloads() = request.probed().overloads();
    Emit(run, std::move(event));
  } else if (request.has_prepared() && is(Chore::Kind::kPrepare)) {
    ASSIGN_OR_RETURN(const bool known,
                     store_.UseFile(FileKind::kCatalog, request.prepared().catalog_digest()));
    response.set_catalog_wanted(!known);
    if (!known) return absl::OkStatus();
    const std::string& dtype = lease.chore->dtype;
    RETURN_IF_ERROR(store_.Pin(run.id, dtype, request.prepared()));
    run.pins[dtype] = request.prepared();
    run.recording.erase(dtype);
  } else {
    return absl::InvalidArgumentError("the outcome does not belong to the leased task");
  }
  scheduler_.FinishChore(worker.id(), options_.clock());
  return absl::OkStatus();
}

absl::Status Coordinator::UploadCatalog(const v1::PackedCatalog& catalog) {
  // Other workers' runs are planned on whatever has that digest.
  if (catalog.parts().empty() || catalog.digest() != Sha256OfParts(catalog.parts())) {
    return absl::InvalidArgumentError("a catalog needs at least one part, and its parts' digest");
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

absl::StatusOr<std::string> Coordinator::LeasedWheel(const Caller& caller,
                                                     const v1::DownloadWheelRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(caller, request.worker()));
  const Lease* lease = scheduler_.Find(request.worker().id(), request.lease_id());
  if (lease == nullptr) return absl::AbortedError("the worker does not hold that lease");
  return FindRun(lease->run_id)->request.spec.backend_wheel().sha256();
}

absl::StatusOr<v1::LeaveResponse> Coordinator::Leave(const Caller& caller,
                                                     const v1::LeaveRequest& request) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(Greet(caller, request.worker()));
  const std::string problem = TextHead(request.problem(), kMaxReasonBytes);
  scheduler_.Leave(request.worker(), problem, options_.clock());
  LogInfo(absl::StrCat("worker ", request.worker().name(), " left. ", problem));
  WakeWorkers();
  RequestCommit();
  return v1::LeaveResponse();
}

absl::Status Coordinator::Greet(const Caller& caller, const v1::Worker& worker) {
  RETURN_IF_ERROR(CheckProtocol("worker", worker.protocol()));
  if (!scheduler_.Knows(worker.id())) {
    RETURN_IF_ERROR(CheckWorker(worker));
    LogInfo(absl::StrCat("worker ", worker.name(), " joins, with a token of ", caller.name));
  }
  return scheduler_.Touch(worker, options_.clock(), caller.token_id);
}

v1::Task Coordinator::MakeTask(const Lease& lease) {
  Run& run = *FindRun(lease.run_id);
  run.begun = true;
  run.last_served = options_.clock();
  v1::Task task;
  task.set_run_id(run.id);
  task.set_lease_id(lease.id);
  *task.mutable_settings() = run.request.settings;
  task.set_heartbeat_seconds(absl::ToDoubleSeconds(HeartbeatInterval()));
  // A report costs the same whatever it holds, so a large lab sends fewer.
  task.set_batch_seconds(std::clamp(scheduler_.workers() / 4000.0, 0.05, 0.125));
  const std::optional<v1::DeviceInfo>& device = run.ledger.device();
  if (device) {
    MemoryLimits(run.request.spec, run.request.manifest, *device).Fill(*task.mutable_settings());
  }
  if (!device || device->job_code()) {
    v1::Task::JobCode& code = *task.mutable_job_code();
    code.set_backend_import(run.request.needs().backend_import);
    if (run.request.spec.has_backend_wheel())
      *code.mutable_wheel() = run.request.spec.backend_wheel();
    if (device) *code.mutable_device() = *device;
  }
  if (!lease.chore) {
    v1::Task::Shard& shard = *task.mutable_shard();
    for (int index : lease.cases) *shard.add_cases() = run.ledger.ShardCase(index);
    for (const auto& [dtype, pin] : run.pins) {
      if (!pin.corpus_digest().empty()) {
        (*shard.mutable_corpus_digests())[dtype] = pin.corpus_digest();
      }
    }
  } else if (lease.chore->kind == Chore::Kind::kSetUp) {
    task.mutable_set_up();
  } else if (lease.chore->kind == Chore::Kind::kProbe) {
    *task.mutable_probe() = *run.request.probe;
  } else {
    task.mutable_prepare()->set_dtype(lease.chore->dtype);
    task.mutable_prepare()->set_force(run.request.spec.mode() == v1::RunSpec::MODE_SYNC_SAMPLES);
  }
  return task;
}

void Coordinator::PostProgress(Run& run, const v1::ReportProgressRequest& request) {
  for (const std::string& notice : request.notices()) {
    Post(run, TextHead(notice, kMaxReasonBytes), /*notice=*/true);
  }
  constexpr size_t kMaxStarted = 32;
  for (const std::string& id : request.started())
    run.started.push_back(TextHead(id, kMaxReasonBytes));
  while (run.started.size() > kMaxStarted) run.started.pop_front();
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
