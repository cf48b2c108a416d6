#include "worker/agent/inquest.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "proto/shared/blame.h"
#include "proto/shared/status.h"
#include "worker/agent/replay.h"

namespace torchcts {
namespace {

// A trial that hung gets this many times the limit when it runs alone, to tell slow from stuck.
constexpr int kHangPatience = 2;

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

}  // namespace

v1::Failure DeathFailure(const Answer& death) {
  return Charge(death, death.demise->trial, "").failure;
}

// A backend can corrupt the heap, so a death on CPU's side is not yet CPU's. One on the device's
// side may be: CPU's kernel can die of a layout that the reference was not given.
absl::StatusOr<std::optional<Finding>> ExcuseDeath(ExecutorPool& pool, const RunCase& request,
                                                   const Answer& death) {
  const std::string& trial = death.demise->trial;
  if (trial.empty()) return std::nullopt;
  RunCase reference = request;
  reference.clear_only_trials();
  reference.add_only_trials(trial);
  reference.set_reference_only(true);
  ASSIGN_OR_RETURN(const Answer again, Replay(pool, {}, reference, pool.trial_limit()));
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
  return std::nullopt;
}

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

  ASSIGN_OR_RETURN(std::optional<Finding> excuse, ExcuseDeath(pool, request, death));
  if (excuse) return *std::move(excuse);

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
  const auto dies_after = [&](std::span<const RunCase> before) -> absl::StatusOr<bool> {
    ASSIGN_OR_RETURN(const Answer answer, Replay(pool, before, request, limit));
    return answer.demise.has_value();
  };
  ASSIGN_OR_RETURN(const std::span<const RunCase> harmful, FindHarmfulEnd(history, dies_after));
  if (!harmful.empty()) {
    return Charge(death, "",
                  absl::StrCat(kSurvivesAlone, ", but not in a process that ran ", harmful[0].id(),
                               " before it: that case does the damage"));
  }
  return Charge(death, trial, "It did not happen again, alone or after the cases that ran before");
}

}  // namespace torchcts
