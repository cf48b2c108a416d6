// Faults that wait for certain values or dtypes.
#include <ATen/ops/scalar_tensor.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "call.h"
#include "reorder.h"

namespace sim {
namespace {

bool IsPlainFloat(const Tensor& tensor) {
  return tensor.is_floating_point() && tensor.itemsize() > 1;
}

// `read`, if it differs from `input`.
Tensor IfChanged(const Tensor& input, const Tensor& read) {
  return Any(input.ne(read).logical_and(input.eq(input))) ? read : Tensor();
}

Tensor Replaced(const Tensor& input, const Tensor& mask, double value) {
  return Any(mask) ? input.masked_fill(mask, value) : Tensor();
}

template <c10::ScalarType kFrom, c10::ScalarType kThrough>
Tensor Through(const Tensor& input) {
  return input.dtype() == kFrom ? IfChanged(input, input.to(kThrough).to(kFrom)) : Tensor();
}

Outcome UnsignedAsSigned(const Call& call) {
  const auto is_high = [](const Tensor& t) { return t.dtype() == at::kByte && Any(t.ge(128)); };
  if (!AnyInput(call, is_high)) return std::nullopt;
  return Recompute(call, [&] {
    return DryRun(call,
                  [](const Tensor& t) { return t.dtype() == at::kByte ? t.to(at::kChar) : t; });
  });
}

// The rest only move bytes, or ask whether they are zero.
bool ReadsSigns(const Operator& op) {
  return ReadsValues(op) && !op.Is("*upsample_nearest* conj_physical all any");
}

bool Divides(const Operator& op) {
  return ReadsValues(op) && (op.Is("remainder fmod floor_divide") || op.Has("rounding_mode"));
}

// Rounds the quotient the other way: toward zero for down, and down for toward zero.
Outcome DivisionSign(const Call& call) {
  const auto operand = [&](std::string_view name) {
    const c10::IValue& value = call.Get(name);
    if (value.isTensor()) return value.toTensor();
    return at::scalar_tensor(value.toScalar(), value.isDouble() ? at::kDouble : at::kLong);
  };
  const Tensor a = operand("self"), b = operand("other");
  const c10::IValue& mode = call.Get("rounding_mode");
  if (call.op().Is("div") && mode.isNone()) return std::nullopt;
  return Recompute(call, [&]() -> Tensors {
    if (!Any(a.lt(0).ne(b.lt(0)))) return {};
    if (call.op().Is("remainder")) return {a.fmod(b)};
    if (call.op().Is("fmod")) return {a.remainder(b)};
    return {a.div(b, mode.isString() && mode.toStringRef() == "trunc" ? "floor" : "trunc")};
  });
}

Tensor WithoutNan(const Tensor& input) {
  return IsPlainFloat(input) ? Replaced(input, input.isnan(), 0) : Tensor();
}

Tensor WithoutInf(const Tensor& input) {
  if (!IsPlainFloat(input) || !Any(input.isinf())) return {};
  return input.nan_to_num(std::numeric_limits<double>::quiet_NaN());
}

Tensor WithoutNegativeZero(const Tensor& input) {
  return IsPlainFloat(input) ? Replaced(input, input.eq(0).logical_and(input.signbit()), 0)
                             : Tensor();
}

// Where -0.0 changes more than the sign of a zero, or the operator must keep that sign.
bool KeepsSignOfZero(const Operator& op) {
  return ReadsValues(op) &&
         op.Is(
             "copy _to_copy clone neg mul div reciprocal sqrt rsqrt pow atan2 copysign signbit "
             "ceil floor round trunc sin tan asin atan sinh tanh asinh atanh expm1 log1p erf "
             "digamma complex");
}

bool Promotes(const Operator& op) {
  if (Among(op.name, "copysign_.*")) return false;  // One float has the sign of any other.
  return (CombinesElements(op) && !op.Is("*_backward lerp complex polar heaviside masked_fill")) ||
         (ReadsValues(op) && op.Is("cat stack"));
}

// Converts every operand to the first one's dtype.
Outcome WrongPromotion(const Call& call) {
  Tensors inputs = call.Inputs();
  if (call.op().Has("condition")) inputs.erase(inputs.begin());
  if (inputs.empty()) return std::nullopt;
  const c10::ScalarType first = inputs[0].scalar_type();
  return Misread(call, [&](const Tensor& input) {
    return input.dtype() == first || input.dtype() == at::kBool ? Tensor() : input.to(first);
  });
}

// Operands and results keep only the bits of the narrower type.
template <c10::ScalarType kFrom, c10::ScalarType kThrough>
Outcome ComputedIn(const Call& call) {
  Outcome results = Misread(call, Through<kFrom, kThrough>);
  if (!results) return std::nullopt;
  for (const Tensor& output : call.Outputs(*results)) {
    if (output.dtype() == kFrom) output.copy_(output.to(kThrough));
  }
  return results;
}

Outcome NarrowAccumulator(const Call& call) {
  const Tensors inputs = call.Inputs();
  if (inputs.empty() || !IsPlainFloat(inputs[0]) || inputs[0].itemsize() != 2) return std::nullopt;
  return SumInTiles(call, inputs[0].scalar_type(), /*max_tiles=*/4096);
}

bool HidesExponential(const Operator& op) {
  return ReadsValues(op) && op.Is(
                                "_softmax _log_softmax _safe_softmax logsumexp logaddexp "
                                "*logcumsumexp softplus sigmoid tanh silu mish "
                                "log_sigmoid_forward binary_cross_entropy_with_logits");
}

// Written with a bare exp(x), which overflows a float and leaves inf / inf.
Tensor OverflowingExp(const Tensor& input) {
  if (!IsPlainFloat(input)) return {};
  const Tensor overflows = input.gt(std::log(std::numeric_limits<float>::max()));
  return Replaced(input, overflows.logical_and(input.isfinite()), NAN);
}

bool TakesVariance(const Operator& op) {
  return ReadsValues(op) && op.Is(
                                "var std var_mean std_mean native_layer_norm native_group_norm "
                                "native_batch_norm _native_batch_norm_legit");
}

// The mean of squares less the squared mean keeps about half the bits of data far from zero.
Tensor Cancelled(const Tensor& input) {
  if (input.dtype() != at::kFloat || input.numel() < 2) return {};
  const double mean = std::abs(input.mean().item<double>());
  if (!(mean > 100 * input.std().item<double>())) return {};
  const double step = mean / 2048;
  return input.div(step).round().mul(step);
}

bool IsExactNearZero(const Operator& op) {
  return ReadsValues(op) && op.Is("log1p expm1 sinh tanh asinh atanh");
}

// As log(1 + x) or exp(x) - 1 does.
Tensor AddedToOne(const Tensor& input) {
  if (input.dtype() != at::kFloat) return {};
  return IfChanged(input, input.add(1).sub(1).where(input.abs().lt(1e-3), input));
}

bool IsPeriodic(const Operator& op) { return ReadsValues(op) && op.Is("sin cos tan"); }

// Reduces a large angle by a float's idea of 2 pi.
Tensor CoarselyReduced(const Tensor& input) {
  if (input.dtype() != at::kFloat) return {};
  return IfChanged(input, input.fmod(2 * std::numbers::pi).where(input.abs().gt(1e4), input));
}

constexpr Kind kValueFaults[] = {
    {"int64_as_int32", Reads<Through<at::kLong, at::kInt>>, ReadsValues, ValueNames, "int64"},
    {"int64_as_float", Reads<Through<at::kLong, at::kFloat>>, ReadsValues, ValueNames, "int64"},
    {"unsigned_as_signed", UnsignedAsSigned, ReadsSigns, nullptr, "uint8"},
    {"division_sign", DivisionSign, Divides},
    {"nan_dropped", Reads<WithoutNan>, ReadsValues, ValueNames, kFloats},
    {"inf_clamped", Reads<WithoutInf>, ReadsValues, ValueNames, kFloats},
    {"negative_zero", Reads<WithoutNegativeZero>, KeepsSignOfZero, nullptr, kFloats},
    {"wrong_promotion", WrongPromotion, Promotes},
    {"float32_as_float16", ComputedIn<at::kFloat, at::kHalf>, ReadsValues, nullptr, "float32"},
    {"float64_as_float32", ComputedIn<at::kDouble, at::kFloat>, ReadsValues, nullptr, "float64"},
    {"narrow_accumulator", NarrowAccumulator, AddsUp, nullptr, "float16 bfloat16"},
    {"exp_overflow", Reads<OverflowingExp>, HidesExponential, nullptr, kFloats},
    {"cancellation", Reads<Cancelled>, TakesVariance, nullptr, "float32"},
    {"small_argument", Reads<AddedToOne>, IsExactNearZero, nullptr, "float32"},
    {"large_argument", Reads<CoarselyReduced>, IsPeriodic, nullptr, "float32"},
};

}  // namespace

std::span<const Kind> ValueFaults() { return kValueFaults; }

}  // namespace sim
