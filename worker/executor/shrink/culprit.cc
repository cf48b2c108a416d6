#include "worker/executor/shrink/culprit.h"

#include <algorithm>
#include <map>

#include "worker/executor/calls/twins.h"
#include "worker/executor/device/execute.h"

namespace torchcts {
namespace {

// A model makes the same call in each layer and step.
constexpr int kTriedAlike = 2;

std::string_view OperatorName(const Operator& op) {
  return std::string_view(op.base).substr(0, op.base.size() - (op.in_place ? 1 : 0));
}

// What a call does across devices, CPU alone cannot show: there, `to` would not even copy.
bool CrossesDevices(const Call& call) {
  if (call.op->base == "_to_cpu") return true;
  if (call.op->base == "copy_" || call.op->base == "_to_copy") return false;
  return call.to_host || std::ranges::any_of(call.operands, [&](const Operand& operand) {
           return operand.on_host &&
                  !call.op->rules.Names(Rule::kHostArguments, call.ParamOf(operand).name);
         });
}

Trial TrialBeneath(const Trial& outer, const Finding& finding, Call call) {
  const bool inherits =
      finding.symptom == "missing_error" || (outer.expect > Trial::kError && call.op->seeded);
  if (const auto twin = call.op->has_out ? MakeTwin(call, *call.op) : std::nullopt)
    call.functional = twin->functional;
  return {.call = std::move(call),
          .expect = inherits ? outer.expect : Trial::kResult,
          .seed = outer.seed,
          .ignore_nans = outer.ignore_nans,
          .signed_zeros = outer.signed_zeros,
          .max_bytes = outer.max_bytes};
}

}  // namespace

std::vector<Call> CallsBeneath(Search& search, const Bench& bench) {
  std::vector<Call> calls;
  const Trial& trial = search.trial();
  search.Step([&] {
    if (search.is_fatal()) {
      Execute(trial, {.keep_layouts = true, .calls = &calls});
      return;
    }
    bench.progress.Enter(TrialStage::kDevice);
    Execute(trial, {.device = &bench.device, .keep_layouts = true, .calls = &calls});
    search.CheckDevice();
  });
  // The trial's own form of an operator makes the better report.
  if (trial.expect != Trial::kGradients) {
    std::erase_if(calls, [&](const Call& call) {
      return OperatorName(*call.op) == OperatorName(*trial.call.op);
    });
  }
  return calls;
}

bool Descend(Search& search, const std::vector<Call>& calls) {
  const Finding outer = search.finding();
  const auto explains = [&](const Finding& inner) {
    if (inner.symptom == "fallback" || outer.symptom == "fallback")
      return inner.symptom == outer.symptom;
    // A wrong dtype or shape makes the next operator raise.
    return inner.symptom == outer.symptom || inner.symptom == "transfer" ||
           (inner.error_type == "AssertionError" && outer.symptom != "not_implemented");
  };
  std::map<std::string, int> tried;
  // A failure that takes an earlier call takes the one beneath that.
  std::map<const Operator*, const Call*> last;
  for (const Call& call : calls) {
    if (call.op->rules.Has(Rule::kCpuOnly) || CrossesDevices(call)) continue;
    if (++tried[Describe(call)] > kTriedAlike) continue;
    const auto replace = [&](Trial& trial) {
      const bool repeats = !trial.before.empty() && last.contains(call.op);
      trial = TrialBeneath(trial, outer, call);
      if (repeats) trial.before = {*last[call.op]};
      return true;
    };
    if (search.Try(replace, explains) == Search::kSame) return true;
    if (search.was_cut()) break;
    last[call.op] = &call;
  }
  return false;
}

}  // namespace torchcts
