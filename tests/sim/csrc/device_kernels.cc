#include "device_kernels.h"

#include <ATen/EmptyTensor.h>
#include <ATen/SDPBackend.h>
#include <ATen/core/Tensor.h>
#include <ATen/native/transformers/attention.h>
#include <ATen/ops/_fused_sdp_choice_cpu_dispatch.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/convolution.h>
#include <ATen/ops/convolution_backward.h>
#include <ATen/ops/sigmoid_backward.h>
#include <ATen/ops/tanh_backward.h>
#include <c10/core/DeviceGuard.h>

#include <array>
#include <map>
#include <tuple>
#include <vector>

#include "allocator.h"
#include "operator.h"
#include "runtime.h"

namespace sim {
namespace {

using at::IntArrayRef;
using at::Tensor;
using MaybeTensor = std::optional<Tensor>;
using ThreeTensors = std::tuple<Tensor, Tensor, Tensor>;

constexpr c10::DispatchKeySet kSimKeys(c10::DispatchKey::PrivateUse1);

c10::Device PlaceOfNewTensor(std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                             std::optional<bool> pin_memory) {
  TORCH_CHECK(layout.value_or(c10::kStrided) == c10::kStrided, "sim has only strided tensors");
  TORCH_CHECK(!pin_memory.value_or(false), "only CPU memory can be pinned");
  return DeviceAt(device ? device->index() : -1);
}

Tensor Empty(IntArrayRef size, std::optional<c10::ScalarType> dtype,
             std::optional<c10::Layout> layout, std::optional<c10::Device> device,
             std::optional<bool> pin_memory, std::optional<c10::MemoryFormat> format) {
  const c10::DeviceGuard guard(PlaceOfNewTensor(layout, device, pin_memory));
  return at::detail::empty_generic(size, DeviceAllocator(), kSimKeys, c10::dtype_or_default(dtype),
                                   format);
}

Tensor EmptyStrided(IntArrayRef size, IntArrayRef stride, std::optional<c10::ScalarType> dtype,
                    std::optional<c10::Layout> layout, std::optional<c10::Device> device,
                    std::optional<bool> pin_memory) {
  const c10::DeviceGuard guard(PlaceOfNewTensor(layout, device, pin_memory));
  return at::detail::empty_strided_generic(size, stride, DeviceAllocator(), kSimKeys,
                                           c10::dtype_or_default(dtype));
}

void RunCpuKernel(const c10::OperatorHandle& op, Stack* stack) {
  op.redispatchBoxed(c10::DispatchKeySet(c10::DispatchKey::CPU), stack);
}

// Work that is pending holds its tensors, so memory is safe to reuse on any stream.
void RecordStream(const c10::OperatorHandle& /*op*/, Stack* stack) {
  stack->resize(stack->size() - 2);
}

Tensor CopyFrom(const Tensor& source, const Tensor& target, bool /*non_blocking*/) {
  return target.copy_(source);
}

Tensor CopyFromAndResize(const Tensor& source, const Tensor& target) {
  return target.resize_(source.sizes()).copy_(source);
}

Tensor Convolution(const Tensor& input, const Tensor& weight, const MaybeTensor& bias,
                   IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation, bool transposed,
                   IntArrayRef output_padding, int64_t groups) {
  return at::convolution(input, weight, bias, stride, padding, dilation, transposed, output_padding,
                         groups);
}

ThreeTensors ConvolutionBackward(const Tensor& grad, const Tensor& input, const Tensor& weight,
                                 IntArrayRef stride, IntArrayRef padding, IntArrayRef dilation,
                                 bool transposed, IntArrayRef output_padding, int64_t groups,
                                 std::array<bool, 3> wanted) {
  const int64_t channels = grad.size(1);
  return at::convolution_backward(grad, input, weight, IntArrayRef(channels), stride, padding,
                                  dilation, transposed, output_padding, groups, wanted);
}

Tensor Plus(const Tensor& tensor, const MaybeTensor& term) {
  return term && term->defined() ? tensor.add(*term) : tensor;
}

Tensor BiasGradient(const Tensor& grad_gates, bool has_bias) {
  return has_bias ? grad_gates.sum(0) : Tensor();
}

// The workspace holds the four gates after their activations.
ThreeTensors LstmCell(const Tensor& input_gates, const Tensor& hidden_gates, const Tensor& cx,
                      const MaybeTensor& input_bias, const MaybeTensor& hidden_bias) {
  const std::vector<Tensor> sums =
      Plus(hidden_gates, hidden_bias).add(Plus(input_gates, input_bias)).chunk(4, 1);
  const Tensor in = sums[0].sigmoid(), forget = sums[1].sigmoid();
  const Tensor cell = sums[2].tanh(), out = sums[3].sigmoid();
  const Tensor cy = forget.mul(cx).add(in.mul(cell));
  return {out.mul(cy.tanh()), cy, at::cat({in, forget, cell, out}, 1)};
}

ThreeTensors LstmCellBackward(const MaybeTensor& grad_hy, const MaybeTensor& grad_cy,
                              const Tensor& cx, const Tensor& cy, const Tensor& workspace,
                              bool has_bias) {
  const std::vector<Tensor> gates = workspace.chunk(4, 1);
  const Tensor &in = gates[0], &forget = gates[1], &cell = gates[2], &out = gates[3];
  const Tensor squashed = cy.tanh();
  const Tensor dh = Plus(cy.new_zeros(cy.sizes()), grad_hy);
  const Tensor dc = Plus(at::tanh_backward(dh.mul(out), squashed), grad_cy);
  const Tensor grad_gates =
      at::cat({at::sigmoid_backward(dc.mul(cell), in), at::sigmoid_backward(dc.mul(cx), forget),
               at::tanh_backward(dc.mul(in), cell), at::sigmoid_backward(dh.mul(squashed), out)},
              1);
  return {grad_gates, dc.mul(forget), BiasGradient(grad_gates, has_bias)};
}

// The workspace holds the three gates, the old state and the state's share of the new gate.
std::tuple<Tensor, Tensor> GruCell(const Tensor& input_gates, const Tensor& hidden_gates,
                                   const Tensor& hx, const MaybeTensor& input_bias,
                                   const MaybeTensor& hidden_bias) {
  const std::vector<Tensor> x = Plus(input_gates, input_bias).chunk(3, 1);
  const std::vector<Tensor> h = Plus(hidden_gates, hidden_bias).chunk(3, 1);
  const Tensor reset = h[0].add(x[0]).sigmoid(), update = h[1].add(x[1]).sigmoid();
  const Tensor fresh = x[2].add(h[2].mul(reset)).tanh();
  return {hx.sub(fresh).mul(update).add(fresh), at::cat({reset, update, fresh, hx, h[2]}, 1)};
}

std::tuple<Tensor, Tensor, Tensor, Tensor, Tensor> GruCellBackward(const Tensor& grad_hy,
                                                                   const Tensor& workspace,
                                                                   bool has_bias) {
  const std::vector<Tensor> saved = workspace.chunk(5, 1);
  const Tensor &reset = saved[0], &update = saved[1], &fresh = saved[2];
  const Tensor grad_hx = grad_hy.mul(update);
  const Tensor d_fresh = at::tanh_backward(grad_hy.sub(grad_hx), fresh);
  const Tensor d_update = at::sigmoid_backward(grad_hy.mul(saved[3].sub(fresh)), update);
  const Tensor d_reset = at::sigmoid_backward(d_fresh.mul(saved[4]), reset);
  const Tensor grad_input = at::cat({d_reset, d_update, d_fresh}, 1);
  const Tensor grad_hidden = at::cat({d_reset, d_update, d_fresh.mul(reset)}, 1);
  return {grad_input, grad_hidden, grad_hx, BiasGradient(grad_input, has_bias),
          BiasGradient(grad_hidden, has_bias)};
}

int64_t ChooseAttention(const Tensor& query, const Tensor& key, const Tensor& value,
                        const MaybeTensor& mask, double dropout, bool causal,
                        std::optional<double> scale, bool grouped) {
  const int64_t choice =
      at::cpu::_fused_sdp_choice(query, key, value, mask, dropout, causal, scale, grouped);
  return choice == static_cast<int64_t>(at::SDPBackend::flash_attention)
             ? static_cast<int64_t>(at::SDPBackend::overrideable)
             : choice;
}

MaybeTensor IfDefined(const MaybeTensor& tensor) {
  return tensor && tensor->defined() ? tensor : std::nullopt;
}

std::tuple<Tensor, Tensor, Tensor, Tensor, int64_t, int64_t, Tensor, Tensor, Tensor> Attention(
    const Tensor& query, const Tensor& key, const Tensor& value, const MaybeTensor& bias,
    double dropout, bool causal, bool /*return_debug_mask*/, std::optional<double> scale) {
  auto [output, logsumexp] = at::_scaled_dot_product_flash_attention_for_cpu(
      query, key, value, dropout, causal, IfDefined(bias), scale);
  const auto unused = [&] { return query.new_zeros({}, at::kLong); };
  return {output,      logsumexp, Tensor(), Tensor(), query.size(2),
          key.size(2), unused(),  unused(), Tensor()};
}

std::tuple<Tensor, Tensor, Tensor, Tensor> AttentionBackward(
    const Tensor& grad, const Tensor& query, const Tensor& key, const Tensor& value,
    const Tensor& bias, std::array<bool, 4> wanted, const Tensor& output, const Tensor& logsumexp,
    const Tensor& /*cum_seq_q*/, const Tensor& /*cum_seq_k*/, int64_t /*max_q*/, int64_t /*max_k*/,
    double dropout, bool causal, const Tensor& /*seed*/, const Tensor& /*offset*/,
    std::optional<double> scale) {
  TORCH_CHECK_NOT_IMPLEMENTED(!wanted[3], "sim's fused attention has no gradient for its bias");
  return std::tuple_cat(
      at::_scaled_dot_product_flash_attention_for_cpu_backward(
          grad, query, key, value, output, logsumexp, dropout, causal, IfDefined(bias), scale),
      std::tuple(Tensor()));
}

template <auto* kFunction>
c10::KernelFunction Boxed() {
  using Signature = std::remove_pointer_t<decltype(kFunction)>;
  return c10::KernelFunction::makeFromUnboxedFunction(
      c10::CompileTimeFunctionPointer<Signature, kFunction>());
}

using KernelTable = std::map<std::string_view, c10::KernelFunction>;

std::optional<c10::KernelFunction> FindKernel(const KernelTable& table, std::string_view name) {
  const auto found = table.find(name);
  return found == table.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace

std::optional<c10::KernelFunction> FindHostKernel(std::string_view name) {
  static const KernelTable kernels = {
      {"_copy_from.default", Boxed<&CopyFrom>()},
      {"_copy_from_and_resize.default", Boxed<&CopyFromAndResize>()},
      {"convolution_overrideable.default", Boxed<&Convolution>()},
      {"convolution_backward_overrideable.default", Boxed<&ConvolutionBackward>()},
      {"_thnn_fused_lstm_cell.default", Boxed<&LstmCell>()},
      {"_thnn_fused_lstm_cell_backward_impl.default", Boxed<&LstmCellBackward>()},
      {"_thnn_fused_gru_cell.default", Boxed<&GruCell>()},
      {"_thnn_fused_gru_cell_backward.default", Boxed<&GruCellBackward>()},
      {"_scaled_dot_product_fused_attention_overrideable.default", Boxed<&Attention>()},
      {"_scaled_dot_product_fused_attention_overrideable_backward.default",
       Boxed<&AttentionBackward>()},
  };
  return FindKernel(kernels, name);
}

std::optional<c10::KernelFunction> FindDeviceKernel(std::string_view name) {
  // CPU's view kernels work on any device's tensors.
  static const auto view = c10::KernelFunction::makeFromBoxedFunction<&RunCpuKernel>();
  static const KernelTable kernels = {
      {"empty.memory_format", Boxed<&Empty>()},
      {"empty_strided.default", Boxed<&EmptyStrided>()},
      {"record_stream.default", c10::KernelFunction::makeFromBoxedFunction<&RecordStream>()},
      {"_fused_sdp_choice.default", Boxed<&ChooseAttention>()},
      {"_reshape_alias.default", view},
      {"as_strided.default", view},
      {"is_set_to.default", view},
      {"view.default", view},
      {"view_as_complex.default", view},
      {"view_as_real.default", view},
  };
  return FindKernel(kernels, name);
}

void RegisterAttentionChoice() {
  at::native::_fused_sdp_choice_stub.set_privateuse1_dispatch_ptr(&ChooseAttention);
}

}  // namespace sim
