#include "server/service/coordinator.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/plan/order.h"
#include "server/service/verdict.h"

namespace torchcts {

using v1::RunEnd;

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(CoordinatorOptions options,
                                                                Store& store) {
  ASSIGN_OR_RETURN(std::vector<StoredRun> unfinished, store.UnfinishedRuns());
  ASSIGN_OR_RETURN(const std::vector<v1::StoredLease> leases, store.Leases());
  ASSIGN_OR_RETURN(const std::vector<v1::WorkerInfo> holds, store.Holds());
  std::unique_ptr<Coordinator> coordinator(new Coordinator(std::move(options), store));
  absl::MutexLock lock(coordinator->mu_);
  for (const v1::WorkerInfo& hold : holds) coordinator->scheduler_.SetHold(hold);
  for (StoredRun& stored : unfinished) {
    RETURN_IF_ERROR(coordinator->Resume(std::move(stored), leases));
  }
  return coordinator;
}

Coordinator::Coordinator(CoordinatorOptions options, Store& store)
    : options_(std::move(options)),
      store_(store),
      contracts_(options_.built_in_contracts, options_.collected_contracts),
      scheduler_(options_.scheduler),
      epoch_(options_.scheduler.first_lease_id),
      planning_thread_([this] { RunJobs(); }),
      commit_thread_([this] { RunCommits(); }) {}

Coordinator::~Coordinator() {
  Stop();
  planning_thread_.join();
  {
    absl::MutexLock lock(mu_);
    closing_ = true;
    RequestCommit();
  }
  commit_thread_.join();
}

void Coordinator::Stop() {
  absl::MutexLock lock(mu_);
  stopping_ = true;
  work_offered_.SignalAll();
  job_added_.Signal();
}

void Coordinator::Tick() {
  absl::ReleasableMutexLock lock(mu_);
  const absl::Time now = options_.clock();
  for (const Scheduler::LostWorker& lost : scheduler_.Expire(now)) {
    ++statistics_.lost_workers_total;
    LogWarning(absl::StrCat(lost.run_id.empty() ? "" : "run " + lost.run_id + ": ", "worker ",
                            lost.name, " stopped answering"));
    if (!lost.given_up && !lost.run_given_up) continue;
    Run& run = *FindRun(lost.run_id);
    if (lost.run_given_up) {
      End(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE,
                       absl::StrFormat("%d workers were lost while they loaded or probed the "
                                       "backend; see the log of the last, %s",
                                       options_.scheduler.max_worker_losses, lost.name)));
    }
    if (run.ledger.ended()) continue;
    google::protobuf::RepeatedPtrField<v1::CaseResult> results;
    results.Add(LostWorkersResult(run.ledger.case_id(*lost.given_up),
                                  options_.scheduler.max_worker_losses, lost.name));
    Accept(run, results, {&*lost.given_up, 1}, /*attempt=*/0, lost.name);
  }
  for (const auto& [id, run] : runs_) {
    Advance(run);
    if (!run->ledger.ended()) CheckPatience(*run, now);
    if (!run->ledger.ended()) PostNews(*run, now);
  }
  WakeWorkers();
  const Committed committed = RequestCommit();
  lock.Release();
  committed.wait();
}

absl::Status Coordinator::Resume(StoredRun stored, std::span<const v1::StoredLease> leases) {
  auto run = std::make_shared<Run>();
  run->id = stored.info.id();
  run->submitted = std::move(stored.info);
  run->detached = stored.detached;
  run->pins = std::move(stored.pins);
  absl::Time planned, last;
  while (true) {
    ASSIGN_OR_RETURN(const auto events, store_.ReadEvents(run->id, run->saved_sequence));
    if (events.empty()) break;
    for (const v1::WatchRunResponse& event : events) {
      run->ledger.Apply(event);
      last = FromProto(event.time());
      if (event.has_plan_summary()) planned = last;
    }
  }
  run->feed.Resume(run->saved_sequence);
  run->begun = run->ledger.planned();
  // A newer release may refuse what an older one took.
  const absl::StatusOr<RunRequest> request = RunRequest::Make(stored.spec);
  if (request.ok()) run->request = *request;
  Admit(run);
  if (run->ledger.planned()) {
    std::vector<int> leased;
    for (const v1::StoredLease& lease : leases) {
      if (lease.run_id() != run->id) continue;
      leased.insert(leased.end(), lease.cases().begin(), lease.cases().end());
      scheduler_.Restore(lease, options_.clock());
    }
    QueueCases(*run, leased, last - planned);
  }
  LogInfo(absl::StrFormat("run %s resumed with %d results", run->id, run->ledger.finished()));
  if (!request.ok()) {
    End(*run, MakeEnd(RunEnd::OUTCOME_INVALID_REQUEST, request.status().message()));
  }
  return absl::OkStatus();
}

void Coordinator::Admit(const RunPtr& run) {
  const RunRequest& request = run->request;
  Scheduler::NewRun entry = {.id = run->id,
                             .needs = request.needs(),
                             .owner = run->submitted.owner(),
                             .priority = request.spec.priority(),
                             .epoch = ++epoch_};
  entry.needs.same_as = run->ledger.device();
  for (const std::string& dtype : request.dtypes) {
    if (!run->pins.contains(dtype)) entry.chores.push_back({Chore::Kind::kPrepare, dtype});
  }
  // Last, so that the worker probes while the coordinator plans.
  if (request.probe && !run->ledger.probed()) entry.chores.push_back({Chore::Kind::kProbe});
  scheduler_.AddRun(std::move(entry));
  run->last_served = run->unwatched_since = options_.clock();
  runs_.emplace(run->id, run);
}

Coordinator::RunPtr Coordinator::FindRun(const std::string& run_id) {
  const auto place = runs_.find(run_id);
  return place == runs_.end() ? nullptr : place->second;
}

void Coordinator::End(Run& run, RunEnd end) {
  constexpr size_t kListedMessageBytes = 1024;
  if (run.ledger.ended()) return;
  LogInfo(absl::StrFormat("run %s ended: %s, %d passed, %d failed. %s", run.id,
                          RunEnd::Outcome_Name(end.outcome()), run.ledger.passed(),
                          run.ledger.failed(), end.message()));
  ++statistics_.ended_total[end.outcome()];
  v1::RunInfo info = Describe(run, /*with_assignments=*/false);
  info.set_state(v1::RunInfo::STATE_ENDED);
  info.clear_workers();
  info.clear_waiting_for();
  info.mutable_end()->set_outcome(end.outcome());
  info.mutable_end()->set_exit_code(end.exit_code());
  info.mutable_end()->set_message(TextHead(end.message(), kListedMessageBytes));
  scheduler_.RemoveRun(run.id);
  v1::WatchRunResponse event;
  *event.mutable_end() = std::move(end);
  Emit(run, std::move(event));
  *info.mutable_end_time() = run.unsaved.back()->event.time();
  run.ended = std::move(info);
  if (run.ledger.finished() > 0) RequestLearning(FindRun(run.id));
}

void Coordinator::Accept(Run& run,
                         const google::protobuf::RepeatedPtrField<v1::CaseResult>& results,
                         std::span<const int> cases, uint64_t attempt, const std::string& worker) {
  const int limit = run.request.spec.max_failures();
  int failed = run.ledger.failed();
  v1::WatchRunResponse event;
  for (const v1::CaseResult& result : results) {
    // Workers run ahead of their reports, so a batch may go on past the last failure allowed.
    if (limit > 0 && failed >= limit) break;
    const std::optional<int> index = run.ledger.FindUnfinished(result.id());
    if (!index || std::ranges::find(cases, *index) == cases.end() ||
        !scheduler_.MarkDone(run.id, *index, result.duration_ms())) {
      continue;
    }
    v1::CaseResult& accepted = *event.mutable_results()->add_results() = result;
    accepted.set_attempt(attempt);
    accepted.set_worker(worker);
    Vet(accepted);
    failed += IsFailure(accepted);
    ++statistics_.results_total[accepted.status()];
  }
  if (event.has_results()) Emit(run, std::move(event));
}

void Coordinator::Advance(const RunPtr& run) {
  if (!run->ledger.ended()) TakeSteps(run);
  WakeWorkers();
}

void Coordinator::WakeWorkers() {
  if (std::exchange(offers_told_, scheduler_.offers()) != scheduler_.offers()) {
    work_offered_.SignalAll();
  }
}

void Coordinator::TakeSteps(const RunPtr& run) {
  const RunRequest& request = run->request;
  const RunLedger& ledger = run->ledger;
  if (!ledger.device()) {
    const std::optional<v1::DeviceInfo> device = scheduler_.DeviceOf(run->id);
    if (!device) return;
    v1::WatchRunResponse event;
    *event.mutable_device() = *device;
    Emit(*run, std::move(event));
  }
  if (!ledger.planned()) {
    // At once, so that a PyTorch with no contract is refused before minutes of recording.
    if (request.needs_contract() && !std::exchange(run->contract_requested, true)) {
      RequestContract(run);
    }
    const auto is_pinned = [&](const std::string& dtype) { return run->pins.contains(dtype); };
    if (!std::ranges::all_of(request.dtypes, is_pinned)) return;
    if (!request.has_plan()) {
      if (!request.probe || ledger.probed()) End(*run, MakeEnd(RunEnd::OUTCOME_COMPLETED, ""));
      return;
    }
    if (!std::exchange(run->plan_requested, true)) RequestPlan(run);
    if (run->plan.empty() || (request.probe && !ledger.probed())) return;
    for (v1::WatchRunResponse& event : std::exchange(run->plan, {})) Emit(*run, std::move(event));
    if (request.runs_cases()) QueueCases(*run, {}, absl::ZeroDuration());
  }
  const bool budget_spent = options_.clock() >= run->deadline && scheduler_.WindDown(run->id);
  std::optional<RunEnd> end = Conclude(request, ledger, budget_spent);
  if (!end) return;
  if (request.spec.mode() != v1::RunSpec::MODE_COLLECT_CONTRACT ||
      end->outcome() != RunEnd::OUTCOME_COMPLETED) {
    End(*run, *std::move(end));
  } else if (run->saved_sequence == ledger.sequence() &&
             !std::exchange(run->collection_requested, true)) {
    RequestCollection(run);  // It reads the results back from the store.
  }
}

void Coordinator::QueueCases(Run& run, std::span<const int> leased, absl::Duration spent) {
  const v1::RunSpec& spec = run.request.spec;
  ShardQueue queue = run.ledger.MakeQueue(leased);
  if (IsOrdered(spec)) queue.KeepOrder();
  scheduler_.SetCases(run.id, std::move(queue));
  if (spec.budget_seconds() > 0) {
    // The clock counts whole milliseconds.
    const absl::Duration budget =
        absl::Trunc(absl::Seconds(spec.budget_seconds()), absl::Milliseconds(1));
    run.deadline = options_.clock() + budget - spent;
  }
}

void Coordinator::CheckPatience(Run& run, absl::Time now) {
  if (!run.detached && run.watchers == 0 && now - run.unwatched_since > options_.unwatched_grace) {
    End(run, MakeEnd(RunEnd::OUTCOME_CANCELLED,
                     absl::StrCat("cancelled, since nobody watched it for ",
                                  absl::FormatDuration(options_.unwatched_grace))));
    return;
  }
  if (scheduler_.HasFit(run.id) || run.collection_requested) {
    run.lacking_since.reset();
    return;
  }
  if (!run.lacking_since) run.lacking_since = now;
  const absl::Duration waited = now - *run.lacking_since;
  const double own_limit = run.request.spec.worker_wait_seconds();
  const absl::Duration limit = own_limit > 0 ? absl::Seconds(own_limit) : options_.worker_wait;
  // A private worker may have an executor to build, and its client hears if it gives up.
  const bool starting = !options_.workers_are_replaced && scheduler_.workers() == 0;
  if (!options_.workers_are_replaced && run.ledger.device() &&
      waited >= options_.scheduler.lease_timeout) {
    End(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE, "the run needs " + scheduler_.Lack(run.id)));
  } else if (waited >= limit && !starting) {
    End(run,
        MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE,
                absl::StrFormat("waited %s for %s. Start one with: %s", absl::FormatDuration(limit),
                                scheduler_.Lack(run.id), WorkerCommand(run.request.needs()))));
  }
}

absl::Status Coordinator::CheckProtocol(std::string_view peer, int protocol) {
  if (protocol == kProtocol) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrFormat(
      "the %s speaks protocol %d, and this coordinator (torchctsd %s) speaks protocol %d; use the "
      "same release for both",
      peer, protocol, kVersion, kProtocol));
}

void Coordinator::Post(Run& run, std::string_view text, bool notice) {
  v1::WatchRunResponse event;
  event.mutable_activity()->set_text(ValidUtf8(text));
  event.mutable_activity()->set_notice(notice);
  run.feed.Post(std::move(event));
}

}  // namespace torchcts
