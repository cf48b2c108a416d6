#include "worker/agent/diagnosis.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "proto/shared/clock.h"

namespace torchcts {
namespace {

// A script that is longer holds nothing that a person would read.
constexpr size_t kMaxScriptBytes = 16 << 10;
// A smaller call that takes this share of the limit is taken to hang too.
constexpr int kHangShare = 4;

bool DiedAlike(const Demise& demise, const v1::Failure& failure) {
  return failure.has_death() && demise.stage == TrialStage::kDevice &&
         demise.death.timed_out() == failure.death().timed_out() &&
         demise.death.signal() == failure.death().signal();
}

}  // namespace

void Diagnose(ExecutorPool& pool, v1::CaseResult& result) {
  pool.diagnosis_credit() += absl::Milliseconds(result.duration_ms());
  if (result.failures().empty() || !pool.settings().has_shrink_seconds()) return;
  v1::Failure& failure = *result.mutable_failures(0);
  if (failure.has_death() && failure.trial().empty()) return;
  if (!pool.Get(ExecutorPool::Use::kDevice).ok()) return;

  const bool hung = failure.death().timed_out();
  const absl::Duration limit = hung ? pool.trial_limit() / kHangShare : pool.trial_limit();
  absl::Duration allowed = absl::Seconds(pool.settings().shrink_seconds());
  if (hung && allowed > absl::ZeroDuration()) allowed = std::max(allowed, 2 * limit);
  if (pool.diagnosis_credit() <= absl::ZeroDuration()) allowed = absl::ZeroDuration();

  v1::ExecutorRequest request;
  v1::ExecutorRequest::Diagnose& diagnose = *request.mutable_diagnose();
  diagnose.set_id(result.id());
  *diagnose.mutable_failure() = failure;
  diagnose.set_hang_seconds(absl::ToDoubleSeconds(pool.trial_limit()));
  const absl::Time began = SteadyNow();
  for (int last_step = 0;;) {
    diagnose.set_seconds(std::max(absl::ToDoubleSeconds(began + allowed - SteadyNow()), 0.0));
    const absl::StatusOr<Answer> answer = pool.Ask(ExecutorPool::Use::kDevice, request, limit);
    if (!answer.ok()) break;
    if (!answer->demise) {
      v1::Diagnosis& diagnosis = *failure.mutable_diagnosis() =
          answer->reply.diagnosed().diagnosis();
      if (diagnosis.script().size() > kMaxScriptBytes) diagnosis.clear_script();
      if (answer->reply.diagnosed().restart()) pool.Discard();
      break;
    }
    int step = 0;
    if (!absl::SimpleAtoi(answer->demise->trial, &step) || step <= last_step) break;
    last_step = step;
    DiedAlike(*answer->demise, failure) ? diagnose.add_fatal_steps(step)
                                        : diagnose.add_spoiled_steps(step);
  }
  pool.diagnosis_credit() -= SteadyNow() - began;
}

}  // namespace torchcts
