#include "worker/executor/scenes/divergence.h"

#include "worker/executor/device/capture.h"

namespace torchcts {

std::vector<Call> CallsOf(const Play& play, const Scene::Setup& setup, Progress& progress) {
  std::vector<Call> calls;
  const CallCapture capture(setup.device != nullptr ? setup.device->get() : c10::kCPU, calls);
  if (setup.device != nullptr) progress.Enter(TrialStage::kDevice);
  Perform(play, setup);
  progress.Enter(TrialStage::kReference);
  return calls;
}

std::optional<Divergence> FindDivergence(const Play& play, const Scene::Setup& setup,
                                         const Finding& failure, const Bench& bench) {
  const bool wrong_answer = failure.error_type == "AssertionError";
  for (Call& call : CallsOf(play, setup, bench.progress)) {
    if (call.op->has_out || call.op->returns_view || call.operands.empty()) continue;
    Verdict verdict;
    Catch([&] { verdict = JudgeTrial({call}, bench); });
    if (!verdict.finding || verdict.finding->symptom == "fallback") continue;
    if (wrong_answer ? verdict.finding->error_type == failure.error_type
                     : verdict.finding->symptom == failure.symptom) {
      return Divergence{std::move(call), *verdict.finding};
    }
  }
  return std::nullopt;
}

}  // namespace torchcts
