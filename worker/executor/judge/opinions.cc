#include "worker/executor/judge/opinions.h"

#include <algorithm>
#include <cmath>

#include "worker/executor/base/tensors.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/judge/invariants.h"

namespace torchcts {
namespace {

// Up to here, whole and half numbers are taken as meant exactly.
constexpr double kExactUpTo = 4096;

Dtype AtLeast(Dtype dtype, Dtype real) {
  if (!IsInexact(dtype) ||
      c10::elementSize(c10::toRealValueType(dtype)) >= c10::elementSize(real)) {
    return dtype;
  }
  return c10::isComplexType(dtype) ? c10::toComplexType(real) : real;
}

void Convert(Operand& operand, Dtype dtype) {
  operand.values = operand.values.to(dtype);
  if (operand.layout && operand.layout->storage.defined()) {
    operand.layout->storage = operand.layout->storage.to(dtype);
  }
}

// Applies `change` to the dtype of every operand and dtype argument. False if none changed.
template <class Change>
bool Retype(Call& call, Change change) {
  bool changed = false;
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    const Dtype dtype = change(call.operands[i].values.scalar_type(), i);
    changed |= dtype != call.operands[i].values.scalar_type();
    Convert(call.operands[i], dtype);
  }
  for (size_t i = 0; i < call.args.size(); ++i) {
    c10::IValue& value = call.args[i].value;
    if (call.op->params[i].kind != Param::kDtype || value.isNone()) continue;
    const Dtype dtype = change(value.toScalarType(), -1);
    changed |= dtype != value.toScalarType();
    value = dtype;
  }
  return changed;
}

// Integers that an operator turns into floats count as floats.
bool Widen(Call& call, Dtype real, bool inexact_results) {
  const std::vector<int> data = call.DataOperands();
  const bool promoted = inexact_results && std::ranges::none_of(data, [&](int i) {
                          return IsInexact(call.operands[i].values.scalar_type());
                        });
  return Retype(call, [&](Dtype dtype, int operand) {
    return promoted && std::ranges::count(data, operand) > 0 ? real : AtLeast(dtype, real);
  });
}

// The real numbers in a float64 or complex128 tensor.
c10::ArrayRef<double> Parts(const at::Tensor& values) {
  return {static_cast<const double*>(values.const_data_ptr()), values.nbytes() / sizeof(double)};
}

template <class Change>
void ChangeParts(Operand& operand, Change change) {
  const Dtype dtype = operand.values.scalar_type();
  const at::Tensor values = Packed(Widened(operand.values));
  auto* parts = static_cast<double*>(values.data_ptr());
  for (size_t i = 0; i < Parts(values).size(); ++i) parts[i] = change(parts[i], i);
  operand.values = values.to(dtype);
}

// Nudges come in opposite pairs. The first pair is a ramp, which breaks each tie towards its
// first and its last member; the rest have random signs.
void Nudge(Operand& operand, double epsilon, int nudge, uint64_t seed, bool across_kinks) {
  Rng rng(Mix(seed + nudge / 2));
  const auto count = static_cast<double>(operand.values.numel() * 2);
  const double side = nudge % 2 == 0 ? 1 : -1;
  ChangeParts(operand, [&](double x, size_t i) {
    const double step = nudge < 2 ? (static_cast<double>(i) + 1) / count
                                  : (rng.Next() % 2 == 0 ? 1 : -1) * rng.Uniform(0.75, 1);
    const bool exact = std::abs(x) <= kExactUpTo && 2 * x == std::round(2 * x);
    if (!std::isfinite(x) || (exact && !across_kinks)) return x;
    return x + side * step * epsilon * (x == 0 ? epsilon : std::abs(x));
  });
}

void TakeMagnitudes(Trial& trial) {
  for (const int i : trial.call.DataOperands()) {
    at::Tensor& values = trial.call.operands[i].values;
    if (IsInexact(values.scalar_type())) values = values.abs().to(values.scalar_type());
  }
  for (size_t i = 0; i < trial.call.args.size(); ++i) {
    c10::IValue& value = trial.call.args[i].value;
    if (trial.call.op->params[i].kind == Param::kScalar && value.isScalar() && !value.isBool()) {
      value = std::abs(value.toScalar().toComplexDouble());
    }
  }
  trial.positive_upstream = true;
}

bool FlushSubnormals(Call& call) {
  bool flushed = false;
  for (Operand& operand : call.operands) {
    if (!IsInexact(operand.values.scalar_type())) continue;
    const double smallest = LimitsOf(operand.values.scalar_type()).smallest_normal;
    ChangeParts(operand, [&](double x, size_t) {
      const bool subnormal = x != 0 && std::abs(x) < smallest;
      flushed |= subnormal;
      return subnormal ? std::copysign(0.0, x) : x;
    });
  }
  return flushed;
}

bool KeepFractions(Call& call) {
  const auto is_float = [](const Argument& argument) { return argument.value.isDouble(); };
  const bool from_floats = (call.operands.empty() && std::ranges::any_of(call.args, is_float)) ||
                           call.op->rules.Names(Rule::kUndefined, "truncates") ||
                           std::ranges::any_of(call.DataOperands(), [&](int i) {
                             return IsInexact(call.operands[i].values.scalar_type());
                           });
  return from_floats && Retype(call, [&](Dtype dtype, int operand) {
           const bool target =
               operand < 0 || (call.IsWritten(operand) && call.operands.size() <= 2);
           return target && c10::isIntegralType(dtype, false) ? Dtype::Double : dtype;
         });
}

}  // namespace

std::optional<Trial> Opinions::Variant(int kind) const {
  Trial trial = trial_;
  trial.max_bytes *= 8;
  Call& call = trial.call;
  if (kind == kRepoisoned) return trial;
  if (kind == kFlushed) return FlushSubnormals(call) ? std::optional(trial) : std::nullopt;
  if (kind == kUnrounded) return KeepFractions(call) ? std::optional(trial) : std::nullopt;
  if (call.op->rules.Has(Rule::kNoSecondOpinion)) return std::nullopt;

  const bool inexact_results = std::ranges::any_of(reference_.outputs, [](const Output& output) {
    return output.values.defined() && IsInexact(output.values.scalar_type());
  });
  const bool widened = kind < kJittered &&
                       Widen(call, kind == kSingle ? Dtype::Float : Dtype::Double, inexact_results);
  if (kind == kMagnitudes) {
    TakeMagnitudes(trial);
  } else if (kind >= kNudged) {
    for (const int i : trial_.call.DataOperands()) {
      if (!IsInexact(call.operands[i].values.scalar_type())) continue;
      const Dtype given = trial_.call.operands[i].values.scalar_type();
      Nudge(call.operands[i], LimitsOf(IsInexact(given) ? given : Dtype::Float).epsilon,
            (kind - kNudged) % kNudges, trial.seed + uint64_t{kNudges} * i,
            trial.expect == Trial::kGradients);
    }
  } else if (!widened) {
    return std::nullopt;
  }
  return trial;
}

at::Tensor Opinions::Of(int kind, size_t output) {
  auto found = outcomes_.find(kind);
  if (found == outcomes_.end()) {
    Outcome outcome;
    if (source_) {
      outcome = source_(kind);
    } else if (const std::optional<Trial> variant = Variant(kind)) {
      outcome = Execute(*variant, {.flavour = kind == kRepoisoned ? 1 : 0});
      if (outcome.error || !ReduceToInvariants(*variant, outcome)) outcome.outputs.clear();
    }
    found = outcomes_.emplace(kind, std::move(outcome)).first;
  }
  const std::vector<Output>& outputs = found->second.outputs;
  if (outputs.empty() || outputs.size() != reference_.outputs.size()) return {};
  const at::Tensor& values = outputs[output].values;
  const bool fits = values.defined() && values.sizes() == reference_.outputs[output].values.sizes();
  return fits ? values : at::Tensor();
}

}  // namespace torchcts
