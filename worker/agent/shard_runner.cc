#include "worker/agent/shard_runner.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <vector>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "worker/agent/case_tally.h"
#include "worker/agent/diagnosis.h"
#include "worker/agent/inquest.h"

namespace torchcts {
namespace {

using Use = ExecutorPool::Use;

// Requests on their way at once, so that the executor never waits for the worker.
constexpr int kWindow = 32;

// Each death costs two executors, and each hang three limits, so a case gets only so many.
struct Allowance {
  int crashes;
  int hangs;
  const char* whose;

  // Returns why the case must stop, once the allowance is spent.
  std::string Spend(bool hung) {
    if (--(hung ? hangs : crashes) > 0) return "";
    return absl::StrCat("The case's later trials were not tried, after ",
                        hung ? "this hang" : "repeated crashes", whose);
  }
};

v1::ExecutorRequest MakeRequest(const v1::Task::Shard::Case& entry) {
  v1::ExecutorRequest request;
  request.mutable_run_case()->set_id(entry.id());
  *request.mutable_run_case()->mutable_only_trials() = entry.trials();
  return request;
}

// False if that leaves the case no trial.
bool SkipTrial(RunCase& request, const std::string& trial) {
  if (!trial.empty()) request.add_skip_trials(trial);
  if (request.only_trials().empty()) return true;
  auto& only = *request.mutable_only_trials();
  only.erase(std::remove(only.begin(), only.end(), trial), only.end());
  return !only.empty();
}

// Takes a case from its first answer to its result, running it again after each trial that killed
// or broke an executor.
absl::StatusOr<v1::CaseResult> Settle(ExecutorPool& pool, v1::ExecutorRequest request,
                                      Answer answer) {
  RunCase& run = *request.mutable_run_case();
  CaseTally tally(run.id());
  Allowance charged = {.crashes = 3, .hangs = 1, .whose = ""};
  // More, since giving up on CPU's account leaves the backend's trials unjudged.
  Allowance excused = {.crashes = 32, .hangs = 3, .whose = " of PyTorch's CPU reference"};
  while (true) {
    std::string trial;
    std::string stop;
    if (answer.demise) {
      trial = answer.demise->trial;
      LogInfo(absl::StrCat("the executor ", answer.demise->cause, " in ", run.id(), "#", trial));
      const std::vector<RunCase> history(pool.history().begin(), pool.history().end());
      pool.Discard();
      ASSIGN_OR_RETURN(const Finding finding, HoldInquest(pool, run, answer, history));
      finding.excused ? tally.Excuse(finding.failure) : tally.Charge(finding.failure);
      if (finding.blocks_case) break;
      stop = (finding.excused ? excused : charged).Spend(finding.failure.death().timed_out());
    } else {
      const v1::ExecutorReply::Finished& finished = answer.reply.finished();
      trial = finished.broken_by_trial();
      tally.AddAttempt(answer);
      finished.restart() || !trial.empty() ? pool.Discard() : pool.NoteFinished(run);
      if (trial.empty()) break;
      stop = (finished.result().failures().empty() ? excused : charged).Spend(/*hung=*/false);
    }
    if (!SkipTrial(run, trial)) break;
    if (!stop.empty()) {
      tally.GiveUp(stop);
      break;
    }
    ASSIGN_OR_RETURN(answer, pool.Ask(Use::kDevice, request, pool.trial_limit()));
  }
  return tally.Total();
}

// Runs cases from `next` on, until the shard ends, or the executor halts or has to be replaced.
absl::Status RunInOneExecutor(ExecutorPool& pool, const v1::Task::Shard& shard,
                              const ShardListener& listener, int& next) {
  const bool isolated = shard.cases(next).isolated();
  const bool per_case = isolated || pool.settings().executor_per_case();
  if (per_case && !pool.history().empty()) pool.Retire();
  int end = next + 1;
  while (!per_case && end < shard.cases_size() && !shard.cases(end).isolated()) ++end;
  ASSIGN_OR_RETURN(Executor* const executor, pool.Get(Use::kDevice));
  for (int sent = next; next < end;) {
    const int window = executor->is_printing() ? 1 : kWindow;
    while (sent < std::min(next + window, end)) {
      v1::ExecutorRequest request = MakeRequest(shard.cases(sent++));
      request.mutable_run_case()->set_halt_on_failure(pool.settings().has_shrink_seconds());
      executor->Send(request);
    }
    const v1::Task::Shard::Case& entry = shard.cases(next);
    listener.on_start(entry.id());
    const absl::Time began = SteadyNow();
    absl::StatusOr<Answer> answer = executor->Receive(pool.trial_limit());
    if (!answer.ok()) {
      pool.Discard();
      return answer.status();
    }
    const v1::ExecutorReply::Finished& finished = answer->reply.finished();
    if (finished.wants_new_process() || (finished.wants_python_host() && pool.MoveToPython())) {
      pool.Retire();
      break;
    }
    const bool survived =
        !answer->demise && !finished.restart() && finished.broken_by_trial().empty();
    const bool halted = finished.halted();
    absl::StatusOr<v1::CaseResult> result = Settle(pool, MakeRequest(entry), *std::move(answer));
    if (absl::IsFailedPrecondition(result.status())) {
      return absl::FailedPreconditionError(
          absl::StrCat("after ", entry.id(), " killed its executor, ", result.status().message()));
    }
    if (result.ok()) {
      if (!survived) result->set_duration_ms(absl::ToDoubleMilliseconds(SteadyNow() - began));
      Diagnose(pool, *result);
    }
    if (per_case) pool.Retire();
    RETURN_IF_ERROR(result.status());
    listener.on_result(*std::move(result));
    ++next;
    if (next < shard.cases_size() && listener.should_yield()) {
      pool.Retire();  // It has been sent the next cases already.
      return absl::CancelledError("the rest of the shard is handed back");
    }
    if (!survived || halted) break;
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status RunShard(ExecutorPool& pool, const v1::Task::Shard& shard,
                      const ShardListener& listener) {
  for (int next = 0; next < shard.cases_size();) {
    RETURN_IF_ERROR(RunInOneExecutor(pool, shard, listener, next));
  }
  return absl::OkStatus();
}

}  // namespace torchcts
