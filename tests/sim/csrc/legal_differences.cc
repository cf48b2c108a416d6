// Ways in which a correct device may differ from CPU.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/log_sigmoid_forward.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "call.h"
#include "reorder.h"

namespace sim {
namespace {

// Working a result out again takes copies, which the largest tensors have no room for.
bool IsSmall(const Call& call) {
  return !AnyInput(call, [](const Tensor& input) { return input.numel() > (1 << 23); });
}

// The one real floating-point dtype of a call's values, if they have just one.
std::optional<c10::ScalarType> FloatTypeOf(const Call& call) {
  Tensors tensors = call.Inputs();
  std::ranges::copy(call.Targets(), std::back_inserter(tensors));
  if (tensors.empty() || !tensors[0].is_floating_point() || tensors[0].itemsize() == 1) return {};
  const c10::ScalarType type = tensors[0].scalar_type();
  const bool uniform = std::ranges::all_of(tensors, [&](const Tensor& tensor) {
    return tensor.dtype() == type || (tensor.dtype() == at::kLong && call.op().Has("index"));
  });
  return uniform && call.Get("dtype").isNone() ? std::optional(type) : std::nullopt;
}

// No rounding, comparison or limit of the dtype decides their results.
bool IsSmooth(const Operator& op) {
  return ReadsValues(op) &&
         op.Is(
             "add sub rsub mul div addcmul addcdiv lerp addr linalg_cross mm bmm addmm addbmm "
             "baddbmm addmv dot vdot sum nansum mean prod cumsum cumprod trace var std var_mean "
             "std_mean linalg_vector_norm _softmax* _log_softmax* native_layer_norm* "
             "native_group_norm* native_batch_norm* avg_pool* _adaptive_avg_pool* index_add "
             "scatter_add convolution_* gelu* silu* mish* "
             "sigmoid_backward tanh_backward mse_loss* _thnn_fused*");
}

Outcome WideCompute(const Call& call) {
  const std::optional<c10::ScalarType> type = FloatTypeOf(call);
  if (!type || type == at::kDouble || !call.Get("rounding_mode").isNone() || !IsSmall(call)) {
    return std::nullopt;
  }
  // In float32 CPU hands some operators to oneDNN, which stops at rank 12.
  if (std::ranges::any_of(call.Inputs(), [](const Tensor& t) { return t.dim() > 12; }))
    return std::nullopt;
  const c10::ScalarType wide = type == at::kFloat ? at::kDouble : at::kFloat;
  return Recompute(call, [&] {
    // Packed, or the wider kernel's own trouble with strides would come along.
    return DryRun(
        call, [&](const Tensor& t) { return t.dtype() == *type ? t.to(wide).contiguous() : t; });
  });
}

Outcome TiledSums(const Call& call) {
  const std::optional<c10::ScalarType> type = FloatTypeOf(call);
  if (!type || !IsSmall(call)) return std::nullopt;
  return SumInTiles(call, type == at::kDouble ? at::kDouble : at::kFloat, /*max_tiles=*/7);
}

bool IsTranscendental(const Operator& op) {
  return ReadsValues(op) && op.Is(
                                "exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan "
                                "atan2 sinh cosh tanh asinh acosh atanh erf erfc erfinv sigmoid "
                                "rsqrt lgamma");
}

// Clearing the two lowest bits keeps whole numbers exact, and bounds such as |sin x| <= 1.
Outcome Ulps(const Call& call) {
  Stack results = call.Run();
  const Tensor output = call.Outputs(results)[0];
  if (output.dtype() == at::kFloat) output.view(at::kInt).bitwise_and_(~3);
  if (output.dtype() == at::kDouble) output.view(at::kLong).bitwise_and_(~3);
  return results;
}

bool IsRandom(const Operator& op) { return op.random; }

// Each call takes one number from the generator, and seeds a stream of its own with it.
Outcome RandomStream(const Call& call) {
  Call reseeded = call;
  {
    const std::lock_guard lock(reseeded.generator.mutex());
    const uint64_t seed = call.generator.get<at::CPUGeneratorImpl>()->random64();
    reseeded.generator = at::detail::createCPUGenerator(seed);
  }
  return std::move(reseeded).Run();
}

bool OrdersValues(const Operator& op) { return op.Is("sort topk"); }

Outcome TieOrder(const Call& call) {
  return IsStable(call) || !IsSmall(call) ? std::nullopt : TiesFromTheEnd(call);
}

bool FindsVectors(const Operator& op) { return op.Is("_linalg_eigh linalg_eig _linalg_svd"); }

Outcome VectorSigns(const Call& call) {
  Stack results = call.Run();
  const Tensor& matrix = call.args[0].toTensor();
  const Tensors outputs = call.Outputs(results);
  const bool svd = call.op().Is("_linalg_svd");
  const Tensor& columns = outputs[svd ? 0 : 1];
  if (columns.numel() == 0 || matrix.numel() == 0 ||
      SameValue(call.Get("compute_uv compute_v"), false)) {
    return results;
  }
  // The first vector turns; all of them where conjugate pairs must stay pairs.
  const c10::complex<double> phase(0.6, 0.8);
  const bool complex = matrix.is_complex();
  const bool paired = columns.is_complex() && !complex;
  (paired ? columns : columns.select(-1, 0)).mul_(complex ? c10::Scalar(phase) : c10::Scalar(-1));
  if (svd) outputs[2].select(-2, 0).mul_(complex ? c10::Scalar(std::conj(phase)) : c10::Scalar(-1));
  return results;
}

bool IsCopy(const Operator& op) { return op.name == "copy_.default"; }

// A float beyond an integer type's range becomes its nearest limit, and NaN becomes 0.
Outcome SaturatingCasts(const Call& call) {
  const Tensor &target = call.args[0].toTensor(), &source = call.args[1].toTensor();
  if (!source.is_floating_point() || !c10::isIntegralType(target.scalar_type(), false) ||
      c10::isBarebonesUnsignedType(target.scalar_type()) || !IsSmall(call)) {
    return std::nullopt;
  }
  const auto bits = static_cast<int>(8 * target.itemsize()) - (target.is_signed() ? 1 : 0);
  const auto highest = static_cast<int64_t>((uint64_t{1} << bits) - 1);
  const int64_t lowest = target.is_signed() ? -highest - 1 : 0;
  return Recompute(call, [&] {
    const Tensor value = source.to(at::kDouble).expand(target.sizes());
    return Tensors{value.to(at::kLong)
                       .masked_fill(value.isnan(), 0)
                       .masked_fill(value.ge(std::ldexp(1.0, bits)), highest)
                       .masked_fill(value.lt(static_cast<double>(lowest)), lowest)};
  });
}

bool ComparesZeros(const Operator& op) {
  return op.Is("maximum minimum fmax fmin amax amin") || (op.Is("max min") && !op.Has("dim"));
}

// Takes -0.0 to be less than 0.0, as IEEE 754's newer minimum and maximum do.
Outcome ZeroSign(const Call& call) {
  const std::optional<c10::ScalarType> type = FloatTypeOf(call);
  if (!type || !IsSmall(call) || !AnyInput(call, [](const Tensor& t) { return Any(t.eq(0)); })) {
    return std::nullopt;
  }
  return Recompute(call, [&] {
    const Tensor signs = DryRun(call, [](const Tensor& tensor) {
      return tensor.new_ones({}).copysign(tensor).where(tensor.eq(0), tensor);
    })[0];
    const Tensor extreme = DryRun(call)[0];
    return Tensors{extreme.copysign(signs).where(extreme.eq(0), extreme)};
  });
}

bool Overwrites(const Operator& op) {
  return op.Is("index_copy put _index_put_impl scatter") && !op.Has("reduce value");
}

Outcome DuplicateWinner(const Call& call) {
  if (SameValue(call.Get("accumulate"), true) || !IsSmall(call)) return std::nullopt;
  return Recompute(call, [&]() -> Tensors {
    std::optional<ScatteredWrites> writes = FindWrites(call);
    if (!writes) return {};
    writes->index = writes->index.flip({writes->index_axis});
    writes->source = writes->source.flip({writes->source_axis});
    return DryRun(writes->Into(call));
  });
}

bool SavesForBackward(const Operator& op) {
  return op.Is("native_batch_norm log_sigmoid_forward log_sigmoid_backward");
}

// As on CUDA: batch norm saves statistics outside training too, and log-sigmoid saves nothing.
Outcome AuxiliaryOutputs(const Call& call) {
  if (call.op().Is("log_sigmoid_backward")) {
    Call with_buffer = call;
    with_buffer.Set("buffer", std::get<1>(at::log_sigmoid_forward(call.Get("self").toTensor())));
    return with_buffer.Run();
  }
  if (SameValue(call.Get("training"), true)) return std::nullopt;
  Stack results = call.Run();
  const Tensors outputs = call.Outputs(results);
  if (call.op().Is("log_sigmoid_forward")) {
    if (!HasOut(call.op())) results[1] = outputs[1].new_empty({0});
    return results;
  }
  const Tensor& mean = call.Get("running_mean").toTensor();
  const Tensor& variance = call.Get("running_var").toTensor();
  outputs[1].resize_(mean.sizes()).copy_(mean);
  outputs[2].resize_(mean.sizes()).copy_(variance.add(call.Get("eps").toDouble()).rsqrt());
  return results;
}

bool IsArithmetic(const Operator& op) { return IsTranscendental(op) || op.Is("add sub mul div"); }

Outcome FlushSubnormals(const Call& call) {
  if (!IsSmall(call)) return std::nullopt;
  Stack results = call.Run();
  const Tensor output = call.Outputs(results)[0];
  if (output.dtype() == at::kFloat) {
    output.mul_(output.abs().lt(std::numeric_limits<float>::min()).logical_not());
  }
  return results;
}

bool ChoosesStrides(const Operator& op) {
  return ReadsValues(op) && !HasTarget(op) && !op.Has("memory_format") &&
         (IsPointwise(op) || op.Is("convolution_overrideable linalg_qr linalg_inv_ex "
                                   "linalg_cholesky_ex _linalg_eigh sort _fft_*"));
}

Outcome ResultStrides(const Call& call) {
  Stack results = call.Run();
  for (c10::IValue& result : results) {
    MapTensors(result, [](const Tensor& tensor) { return tensor.contiguous(); });
  }
  return results;
}

// Outermost first.
constexpr Kind kLegalDifferences[] = {
    {"result_strides", ResultStrides, ChoosesStrides},
    {"auxiliary_outputs", AuxiliaryOutputs, SavesForBackward},
    {"flush_subnormals", FlushSubnormals, IsArithmetic},
    {"ulps", Ulps, IsTranscendental},
    {"tiled_sums", TiledSums, AddsUp},
    {"wide_compute", WideCompute, IsSmooth},
    {"random_stream", RandomStream, IsRandom},
    {"tie_order", TieOrder, OrdersValues},
    {"vector_signs", VectorSigns, FindsVectors},
    {"saturating_casts", SaturatingCasts, IsCopy},
    {"zero_sign", ZeroSign, ComparesZeros},
    {"duplicate_winner", DuplicateWinner, Overwrites},
};

}  // namespace

std::span<const Kind> LegalDifferences() { return kLegalDifferences; }

}  // namespace sim
