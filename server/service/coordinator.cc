#include "server/service/coordinator.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/service/verdict.h"

namespace torchcts {

using v1::RunEnd;

absl::StatusOr<std::unique_ptr<Coordinator>> Coordinator::Start(CoordinatorOptions options,
                                                                Store& store) {
  ASSIGN_OR_RETURN(std::vector<StoredRun> unfinished, store.UnfinishedRuns());
  std::unique_ptr<Coordinator> coordinator(new Coordinator(std::move(options), store));
  absl::MutexLock lock(coordinator->mu_);
  for (StoredRun& stored : unfinished) RETURN_IF_ERROR(coordinator->Resume(std::move(stored)));
  return coordinator;
}

Coordinator::Coordinator(CoordinatorOptions options, Store& store)
    : options_(std::move(options)),
      store_(store),
      contracts_(options_.built_in_contracts, options_.collected_contracts),
      scheduler_(options_.scheduler),
      planning_thread_([this] { RunJobs(); }) {}

Coordinator::~Coordinator() {
  Stop();
  planning_thread_.join();
}

void Coordinator::Stop() {
  absl::MutexLock lock(mu_);
  stopping_ = true;
  work_offered_.SignalAll();
}

void Coordinator::Tick() {
  absl::MutexLock lock(mu_);
  const absl::Time now = options_.clock();
  for (const Scheduler::LostWorker& lost : scheduler_.Expire(now)) {
    LogWarning(absl::StrCat("worker ", lost.name, " stopped answering; its work is requeued"));
    if (!lost.given_up) continue;
    Run& run = *FindRun(lost.run_id);
    google::protobuf::RepeatedPtrField<v1::CaseResult> results;
    results.Add(LostWorkersResult(run.ledger.case_id(*lost.given_up),
                                  options_.scheduler.max_worker_losses, lost.name));
    Accept(run, results, /*attempt=*/0);
  }
  for (const RunPtr& run : LiveRuns()) {
    if (!Advance(run).ok() || run->ledger.ended()) continue;
    CheckPatience(*run, now);
    Save(*run).IgnoreError();  // The next tick tries again.
  }
}

absl::Status Coordinator::Resume(StoredRun stored) {
  auto run = std::make_shared<Run>();
  run->id = std::move(stored.id);
  run->pins = std::move(stored.pins);
  while (true) {
    ASSIGN_OR_RETURN(const auto events, store_.ReadEvents(run->id, run->ledger.sequence()));
    if (events.empty()) break;
    for (const v1::WatchRunResponse& event : events) run->ledger.Apply(event);
  }
  run->feed.Committed(run->ledger.sequence(), /*ended=*/false);
  // A newer release may refuse what an older one took.
  const absl::StatusOr<RunRequest> request = RunRequest::Make(stored.spec);
  if (request.ok()) run->request = *request;
  Admit(run);
  if (!request.ok()) {
    End(*run, MakeEnd(RunEnd::OUTCOME_INVALID_REQUEST, request.status().message()));
  }
  LogInfo(absl::StrFormat("run %s resumed with %d results", run->id, run->ledger.finished()));
  return absl::OkStatus();
}

void Coordinator::Admit(const RunPtr& run) {
  const RunRequest& request = run->request;
  std::vector<Chore> chores;
  for (const std::string& dtype : request.dtypes) {
    if (!run->pins.contains(dtype)) chores.push_back({Chore::Kind::kPrepare, dtype});
  }
  // Last, so that the worker probes while the coordinator plans.
  if (request.probe && !run->ledger.probed()) chores.push_back({Chore::Kind::kProbe});
  Needs needs = request.needs();
  needs.same_as = run->ledger.device();
  scheduler_.AddRun(run->id, std::move(needs), std::move(chores));
  if (request.runs_cases()) scheduler_.SetCases(run->id, run->ledger.MakeQueue());
  run->unwatched_since = options_.clock();
  runs_.emplace(run->id, run);
}

Coordinator::RunPtr Coordinator::FindRun(const std::string& run_id) {
  const auto place = runs_.find(run_id);
  return place == runs_.end() ? nullptr : place->second;
}

std::vector<Coordinator::RunPtr> Coordinator::LiveRuns() {
  std::vector<RunPtr> runs;
  runs.reserve(runs_.size());
  for (const auto& [id, run] : runs_) runs.push_back(run);
  return runs;
}

void Coordinator::Emit(Run& run, v1::WatchRunResponse event, uint64_t attempt) {
  event.set_sequence(run.ledger.sequence() + 1);
  run.ledger.Apply(event);
  run.unsaved.push_back({.event = std::move(event), .attempt = attempt});
}

void Coordinator::End(Run& run, RunEnd end) {
  if (run.ledger.ended()) return;
  LogInfo(absl::StrFormat("run %s ended: %s, %d passed, %d failed. %s", run.id,
                          RunEnd::Outcome_Name(end.outcome()), run.ledger.passed(),
                          run.ledger.failed(), end.message()));
  scheduler_.RemoveRun(run.id);
  v1::WatchRunResponse event;
  *event.mutable_end() = std::move(end);
  Emit(run, std::move(event));
}

void Coordinator::Accept(Run& run,
                         const google::protobuf::RepeatedPtrField<v1::CaseResult>& results,
                         uint64_t attempt) {
  const int limit = run.request.spec.max_failures();
  int failed = run.ledger.failed();
  v1::WatchRunResponse event;
  for (const v1::CaseResult& result : results) {
    // Workers run ahead of their reports, so a batch may go on past the last failure allowed.
    if (limit > 0 && failed >= limit) break;
    const std::optional<int> index = run.ledger.FindUnfinished(result.id());
    if (!index || !scheduler_.MarkDone(run.id, *index)) continue;
    v1::CaseResult& accepted = *event.mutable_results()->add_results() = result;
    Vet(accepted);
    failed += IsFailure(accepted);
  }
  if (event.has_results()) Emit(run, std::move(event), attempt);
}

absl::Status Coordinator::Advance(const RunPtr& run) {
  if (!run->ledger.ended()) TakeSteps(run);
  const absl::Status saved = Save(*run);
  work_offered_.SignalAll();
  return saved;
}

void Coordinator::TakeSteps(const RunPtr& run) {
  const RunRequest& request = run->request;
  const RunLedger& ledger = run->ledger;
  if (!ledger.device()) {
    const std::optional<v1::DeviceInfo> device = scheduler_.Bind(run->id);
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
    if (request.runs_cases()) scheduler_.SetCases(run->id, ledger.MakeQueue());
  }
  std::optional<RunEnd> end = Conclude(request, ledger);
  if (!end) return;
  if (request.spec.mode() != v1::RunSpec::MODE_COLLECT_CONTRACT ||
      end->outcome() != RunEnd::OUTCOME_COMPLETED) {
    End(*run, *std::move(end));
  } else if (Save(*run).ok() && !std::exchange(run->collection_requested, true)) {
    RequestCollection(run);  // It reads the results back from the store.
  }
}

absl::Status Coordinator::Save(Run& run) {
  if (run.unsaved.empty()) return absl::OkStatus();
  if (const absl::Status status = store_.Append(run.id, run.unsaved); !status.ok()) {
    const std::string text = absl::StrCat("the coordinator cannot write to its store (",
                                          status.message(), "); the run goes on when it can");
    if (!std::exchange(run.store_refused, true)) {
      LogWarning(absl::StrCat("run ", run.id, ": ", text));
      Post(run, text, /*notice=*/true);
    }
    return absl::UnavailableError(text);
  }
  run.store_refused = false;
  run.unsaved.clear();
  run.feed.Committed(run.ledger.sequence(), run.ledger.ended());
  if (run.ledger.ended()) runs_.erase(run.id);
  return absl::OkStatus();
}

void Coordinator::CheckPatience(Run& run, absl::Time now) {
  constexpr absl::Duration kQuietWait = absl::Seconds(3);  // Workers take this long to start.
  constexpr absl::Duration kReminder = absl::Seconds(30);
  if (run.watchers == 0 && now - run.unwatched_since > options_.unwatched_grace) {
    End(run, MakeEnd(RunEnd::OUTCOME_CANCELLED,
                     absl::StrCat("cancelled, since nobody watched it for ",
                                  absl::FormatDuration(options_.unwatched_grace))));
    return;
  }
  const std::string lack = scheduler_.WaitingFor(run.id);
  if (lack.empty() || run.collection_requested) {
    run.waiting_since.reset();
    return;
  }
  if (!run.waiting_since) run.waiting_since = now;
  const absl::Duration waited = now - *run.waiting_since;
  // A private worker may have an executor to build, and its client hears if it gives up.
  const bool starting = !options_.workers_are_replaced && !scheduler_.HasWorkers();
  if (!options_.workers_are_replaced && run.ledger.device() &&
      waited >= options_.scheduler.lease_timeout) {
    End(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE, absl::StrCat("the run needs ", lack)));
  } else if (waited >= options_.worker_wait && !starting) {
    End(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE,
                     absl::StrFormat("waited %s for %s. Start one with: %s",
                                     absl::FormatDuration(options_.worker_wait), lack,
                                     WorkerCommand(run.request.needs()))));
  } else if (waited >= std::min(kQuietWait, options_.worker_wait / 2) &&
             now - run.waiting_told >= kReminder) {
    run.waiting_told = now;
    Post(run, starting ? "starting the backend" : absl::StrCat("waiting for ", lack),
         /*notice=*/false);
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
