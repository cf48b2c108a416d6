#include "worker/agent/inquest.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "proto/shared/blame.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

using Use = ExecutorPool::Use;

// A trial that hung gets this many times the limit when it runs alone, to tell slow from stuck.
constexpr int kHangPatience = 2;

// Runs `before`, then `last`, in a new executor. Returns the first death, or else the last answer.
absl::StatusOr<Answer> Replay(ExecutorPool& pool, std::span<const RunCase> before,
                              const RunCase& last, absl::Duration limit) {
  const Use use = last.reference_only() ? Use::kHost : Use::kDevice;
  v1::ExecutorRequest request;
  for (const RunCase& earlier : before) {
    *request.mutable_run_case() = earlier;
    ASSIGN_OR_RETURN(Answer answer, pool.Ask(use, request, limit));
    if (answer.demise) return answer;
  }
  *request.mutable_run_case() = last;
  absl::StatusOr<Answer> answer = pool.Ask(use, request, limit);
  pool.Discard();
  return answer;
}

// `trial` is what reruns the failure: empty where that takes the whole case.
Finding Charge(const Answer& death, std::string_view trial, std::string_view remark) {
  const Demise& demise = *death.demise;
  const bool hung = demise.death.timed_out();
  Finding finding;
  v1::Failure& failure = finding.failure;
  failure.set_trial(trial);
  failure.set_call(demise.call);
  if (demise.call.find("::") < demise.call.find('(')) {
    failure.set_overload(demise.call.substr(0, demise.call.find('(')));
  }
  failure.set_symptom(hung ? "hang" : "crash");
  failure.set_error_type(hung ? "TimeoutError" : "ProcessCrash");
  *failure.mutable_death() = demise.death;
  failure.set_output_tail(death.output);
  std::string& message = *failure.mutable_message() = absl::StrCat("the executor ", demise.cause);
  if (!demise.trial.empty()) absl::StrAppend(&message, " in trial ", demise.trial);
  if (!remark.empty()) absl::StrAppend(&message, ". ", remark);
  return finding;
}

// The latest case of `history` from which a replay still ends in a death. Null if none does.
absl::StatusOr<const RunCase*> FindCulprit(ExecutorPool& pool, std::span<const RunCase> history,
                                           const RunCase& victim) {
  if (history.empty()) return nullptr;
  ASSIGN_OR_RETURN(const Answer whole, Replay(pool, history, victim, pool.trial_limit()));
  if (!whole.demise) return nullptr;
  size_t dies = 0;
  for (size_t lives = history.size(); lives - dies > 1;) {
    const size_t middle = (dies + lives) / 2;
    ASSIGN_OR_RETURN(const Answer part,
                     Replay(pool, history.subspan(middle), victim, pool.trial_limit()));
    (part.demise ? dies : lives) = middle;
  }
  return &history[dies];
}

}  // namespace

absl::StatusOr<Finding> HoldInquest(ExecutorPool& pool, const RunCase& request, const Answer& death,
                                    std::span<const RunCase> history) {
  const Demise& demise = *death.demise;
  const std::string& trial = demise.trial;
  const absl::Duration limit = pool.trial_limit();
  RunCase alone = request;
  if (!trial.empty()) {
    alone.clear_only_trials();
    alone.add_only_trials(trial);
  }

  // A backend can corrupt the heap, so a death on CPU's side is not yet CPU's. One on the device's
  // side may be: CPU's kernel can die of a layout that the reference was not given.
  if (!trial.empty()) {
    RunCase reference = alone;
    reference.set_reference_only(true);
    ASSIGN_OR_RETURN(const Answer again, Replay(pool, {}, reference, limit));
    if (again.demise && again.demise->trial == trial) {
      Finding finding = Charge(again, trial, "PyTorch's CPU reference does so with no device call");
      finding.excused = true;
      return finding;
    }
    // Whether a stray write kills a process depends on what the heap holds.
    for (const v1::LeftOut& left : again.reply.finished().result().left_out()) {
      if (left.reason() != "framework_bug") continue;
      Finding finding = Charge(death, trial, "On CPU, with no device call, " + left.detail());
      finding.excused = true;
      return finding;
    }
  }

  const bool hung = demise.death.timed_out();
  ASSIGN_OR_RETURN(const Answer again,
                   Replay(pool, {}, alone, hung ? limit * kHangPatience : limit));
  if (again.demise) {
    const bool named = !trial.empty() && again.demise->trial != trial;
    // With no trial named at first, this ran the whole case: it is blamed as a whole.
    Finding finding = Charge(named ? death : again, trial, "");
    finding.blocks_case = trial.empty();
    return finding;
  }
  const absl::Duration took = absl::Milliseconds(again.reply.finished().result().duration_ms());
  if (hung && took > limit) {
    return Charge(death, trial,
                  absl::StrFormat("Alone it finished in %.1f s; raise --subprocess-timeout if that "
                                  "is as it should be",
                                  absl::ToDoubleSeconds(took)));
  }

  if (!trial.empty()) {
    ASSIGN_OR_RETURN(const Answer whole, Replay(pool, {}, request, limit));
    if (whole.demise) {
      return Charge(death, "",
                    "That trial survives alone, but the case does not: one of its earlier trials "
                    "does the damage");
    }
  }
  ASSIGN_OR_RETURN(const RunCase* const culprit, FindCulprit(pool, history, request));
  if (culprit != nullptr) {
    return Charge(death, "",
                  absl::StrCat(kSurvivesAlone, ", but not in a process that ran ", culprit->id(),
                               " before it: that case does the damage"));
  }
  return Charge(death, trial, "It did not happen again, alone or after the cases that ran before");
}

}  // namespace torchcts
