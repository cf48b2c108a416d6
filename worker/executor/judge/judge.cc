#include "worker/executor/judge/judge.h"

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/device/footprint.h"
#include "worker/executor/device/gradients.h"
#include "worker/executor/judge/outcomes.h"
#include "worker/executor/judge/randomness.h"
#include "worker/executor/judge/undefined.h"

namespace torchcts {
namespace {

Verdict LeaveOut(const char* reason, std::string detail) { return {reason, std::move(detail)}; }

std::optional<Verdict> CheckClaims(const Call& call, const Outcome& reference, const Bench& bench) {
  std::vector<const at::Tensor*> tensors;
  for (const Operand& operand : call.operands) {
    if (!operand.on_host) tensors.push_back(&operand.values);
  }
  for (const Output& output : reference.outputs) {
    // A number is no tensor on the device; int32 holds LAPACK's pivots.
    const bool exempt = !output.values.defined() || output.is_number ||
                        (output.returned > 0 && output.values.scalar_type() == Dtype::Int);
    if (!exempt) tensors.push_back(&output.values);
  }
  for (const at::Tensor* tensor : tensors) {
    if (!bench.settings.Admits(tensor->scalar_type(), bench.dtype)) {
      return LeaveOut("dtype_not_listed",
                      Cat("it needs ", DtypeName(tensor->scalar_type()), ", which is not claimed"));
    }
  }
  return std::nullopt;
}

std::optional<Verdict> CheckLimits(const Call& call, const Outcome& reference, const Bench& bench) {
  std::string shortfall = Shortfall(FootprintOf(call, reference), bench.settings);
  if (shortfall.empty()) return std::nullopt;
  return LeaveOut("resource_limit", std::move(shortfall));
}

Outcome RunOnDevice(const Trial& trial, const Bench& bench, Side side) {
  side.device = &bench.device;
  side.keep_layouts = true;
  side.with_traceback = bench.settings.show_traceback;
  bench.progress.Enter(TrialStage::kDevice);
  Outcome outcome = Execute(trial, side);
  bench.progress.Enter(TrialStage::kReference);
  return outcome;
}

bool IsCpuOnlyCheck(const Call& call, const Finding& error) {
  // Words of the table have _ for a space.
  std::string message = error.message;
  std::ranges::replace(message, ' ', '_');
  return error.symptom != "raised" || message.find("INTERNAL_ASSERT") != std::string::npos ||
         std::ranges::any_of(
             call.op->rules.Words(Rule::kCpuOnlyChecks),
             [&](const std::string& words) { return message.find(words) != std::string::npos; });
}

Verdict JudgeError(const Trial& trial, const Outcome& reference, const Bench& bench) {
  if (!reference.error) return LeaveOut("cpu_not_applicable", "CPU accepts the call");
  if (IsCpuOnlyCheck(trial.call, *reference.error)) {
    return LeaveOut("cpu_not_applicable",
                    Cat("only CPU has to refuse this: ", reference.error->message));
  }
  if (bench.reference_only) return LeaveOut("cpu_not_applicable", "the device was not asked");
  const Outcome actual = RunOnDevice(trial, bench, {});
  Verdict verdict{.execution = actual.execution,
                  .fallbacks = actual.fallbacks,
                  .device_raised = actual.error.has_value()};
  if (!actual.error) {
    verdict.finding = {"missing_error",
                       Cat("it did not raise; CPU says: ", reference.error->message)};
  } else if (actual.error->symptom != "raised") {
    verdict.finding = actual.error;
  }
  return HoldToNoFallback(std::move(verdict), bench);
}

// Whether CPU goes wrong in the same way when it is given the device's layouts.
bool CpuSharesTheFault(const Trial& trial, const Outcome& reference, const Outcome& actual,
                       const Bench& bench) {
  const bool other_layouts = trial.call.HasLayouts() && !trial.call.op->layout_dependent;
  if (!other_layouts && trial.upstream == Trial::kPlain) return false;
  const Outcome cpu = Execute(trial, {.keep_layouts = true});
  if (Assess(trial, reference, cpu, bench.settings).findings.empty()) return false;
  // It has preconditions that Python or autograd see to, and these layouts break one.
  if (trial.call.op->rules.Has(Rule::kUnchecked)) return true;
  if (cpu.error || actual.error)
    return cpu.error && actual.error && cpu.error->symptom == actual.error->symptom;
  if (cpu.damage && actual.damage) return true;
  if (Assess(trial, cpu, actual, bench.settings).findings.empty()) return true;
  // A CPU kernel that reads what it should not is wrong in another way each time.
  const Outcome again = Execute(trial, {.keep_layouts = true, .flavour = 1});
  const Assessment change = Assess(trial, cpu, again, bench.settings);
  return !change.findings.empty() || change.undefined;
}

std::optional<Finding> JudgeRandomBehaviour(const Trial& trial, const Outcome& reference,
                                            const Bench& bench) {
  const Draw draw = [&](const std::optional<at::Generator>& generator) {
    Outcome outcome = RunOnDevice(trial, bench, {.expected = &reference, .generator = generator});
    const Assessment assessment = Assess(trial, reference, outcome, bench.settings);
    if (!assessment.findings.empty()) throw Finding(assessment.findings.front());
    bench.progress.Enter(TrialStage::kDevice);  // Generators are the backend's code too.
    return outcome;
  };
  const auto judge = trial.expect == Trial::kSeeding     ? JudgeSeeding
                     : trial.expect == Trial::kGenerator ? JudgeGenerator
                                                         : JudgeDistribution;
  std::optional<Finding> finding;
  bench.progress.Enter(TrialStage::kDevice);
  const std::optional<Finding> error = Catch([&] {
    try {
      finding = judge(trial, bench.device, draw);
    } catch (const Finding& failed_draw) {
      finding = failed_draw;
    }
  });
  bench.progress.Enter(TrialStage::kReference);
  return error ? error : finding;
}

// Where the function is smooth enough for CPU's two slopes to agree closely, the device's must
// agree with each other.
Verdict JudgeSlopes(const Trial& trial, const Outcome& reference, const Bench& bench) {
  constexpr double kSmooth = 1e-5;
  constexpr double kAllowed = 1e-3;
  if (!(Slopes::Of(reference).Gap() <= kSmooth))
    return LeaveOut("cpu_not_applicable", "on CPU too, finite differences give another slope");
  const Outcome actual = RunOnDevice(trial, bench, {});
  Verdict verdict{.finding = actual.error ? actual.error : actual.damage,
                  .execution = actual.execution,
                  .fallbacks = actual.fallbacks,
                  .device_raised = actual.error.has_value()};
  if (!verdict.finding && actual.outputs.empty()) {
    verdict.finding = {"wrong_value", "no result requires a gradient"};
  } else if (!verdict.finding && !(Slopes::Of(actual).Gap() <= kAllowed)) {
    const Slopes slopes = Slopes::Of(actual);
    verdict.finding = {"wrong_value", Cat("the gradients give a slope of ", slopes.by_autograd,
                                          ", and finite differences give ", slopes.by_differences)};
  }
  return HoldToNoFallback(std::move(verdict), bench);
}

// A broken copy would otherwise be charged to every operator, as a wrong value.
void BlameTransferIfBroken(const Trial& trial, const Bench& bench, Finding& finding) {
  if (finding.error_type != "AssertionError") return;
  const Outcome untouched = RunOnDevice(trial, bench, {.skip_call = true});
  if (untouched.damage) {
    finding = {"transfer",
               Cat("a copy to the device and back is wrong, with no call between: ",
                   untouched.damage->message),
               "RuntimeError"};
  }
}

std::optional<Verdict> CheckReference(const Trial& trial, const Outcome& reference) {
  if (reference.error) {
    const bool too_large = reference.error->symptom == "too_large";
    return Verdict{.left_out = too_large ? "resource_limit" : "cpu_not_applicable",
                   .detail = reference.error->message,
                   .cpu_raised = !too_large};
  }
  if (reference.damage)
    return LeaveOut("framework_bug", Cat("on CPU, ", reference.damage->message));
  if (reference.outputs.empty())
    return LeaveOut("cpu_not_applicable", "it has no result to compare");
  const bool needs_randomness = trial.expect > Trial::kError;
  if (reference.random ? trial.expect == Trial::kGradients : needs_randomness) {
    return LeaveOut("cpu_not_applicable",
                    reference.random ? "its gradient is random" : "it draws nothing");
  }
  const std::string undefined = WhyUndefined(trial, reference);
  if (!undefined.empty()) return LeaveOut("cpu_not_applicable", undefined);
  return std::nullopt;
}

// Makes every call on CPU that the trial may need, to see whether one of them can kill a process.
Verdict AskCpuAlone(const Trial& trial, const Outcome& reference, const Bench& bench) {
  std::optional<Finding> damage = reference.damage;
  if (!CheckReference(trial, reference)) {
    const Outcome laid_out = Execute(trial, {.keep_layouts = true});
    damage = laid_out.damage;
    Assess(trial, reference, laid_out, bench.settings);
    Opinions opinions(trial, reference);
    for (int kind = 0; kind < Opinions::kCount; ++kind) opinions.Of(kind, 0);
  }
  if (damage && damage->symptom == "stray_write")
    return Verdict{.left_out = "framework_bug", .detail = damage->message, .wrote_astray = true};
  return LeaveOut("cpu_not_applicable", "the device was not asked");
}

}  // namespace

Verdict HoldToNoFallback(Verdict verdict, const Bench& bench) {
  if (!verdict.finding && bench.settings.no_fallback && verdict.execution == Outcome::kFallback) {
    verdict.finding = {"fallback",
                       "the device handed the operator to the CPU, and --no-fallback is set"};
  }
  return verdict;
}

Verdict JudgeTrial(const Trial& trial, const Bench& bench) {
  if (trial.expect != Trial::kError && HasEmptyWindows(trial.call))
    return LeaveOut("cpu_not_applicable", "a window may hold nothing but padding");
  if (!bench.device.has_strides() && trial.call.HasLayouts() &&
      (trial.expect == Trial::kError || trial.call.op->layout_dependent)) {
    return LeaveOut("cpu_not_applicable", "the answer rests on strides, and the device has none");
  }
  if (auto verdict = CheckLimits(trial.call, {}, bench)) return *verdict;
  const Outcome reference = Execute(trial, {.keep_layouts = trial.expect == Trial::kError});
  if (auto verdict = CheckClaims(trial.call, reference, bench)) return *verdict;
  if (auto verdict = CheckLimits(trial.call, reference, bench)) return *verdict;
  if (trial.expect == Trial::kError) return JudgeError(trial, reference, bench);
  if (bench.reference_only) return AskCpuAlone(trial, reference, bench);
  if (auto verdict = CheckReference(trial, reference)) return *verdict;
  if (trial.derivative == Trial::kChecked) return JudgeSlopes(trial, reference, bench);

  const Outcome actual = RunOnDevice(trial, bench, {.expected = &reference});
  Assessment assessment = Assess(trial, reference, actual, bench.settings);
  Verdict verdict{.precision = assessment.precision,
                  .execution = actual.execution,
                  .fallbacks = actual.fallbacks,
                  .device_raised = actual.error.has_value()};
  verdict.wrote_astray =
      std::ranges::count(assessment.findings, "stray_write", &Finding::symptom) > 0;
  if (!assessment.findings.empty()) {
    Finding finding = Summarise(assessment.findings);
    if (CpuSharesTheFault(trial, reference, actual, bench)) {
      verdict.left_out = "framework_bug";
      verdict.detail = Cat("CPU is wrong too with these layouts: ", assessment.findings[0].message);
      return verdict;
    }
    BlameTransferIfBroken(trial, bench, finding);
    verdict.finding = finding;
  } else if (assessment.undefined) {
    return LeaveOut("framework_bug", "CPU's own result changes with what lies in fresh memory");
  } else if (trial.expect > Trial::kError) {
    verdict.finding = JudgeRandomBehaviour(trial, reference, bench);
  }
  return HoldToNoFallback(std::move(verdict), bench);
}

}  // namespace torchcts
