#include "worker/executor/device/gradients.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/_make_dual.h>
#include <ATen/ops/zeros.h>
#include <c10/util/ScopeExit.h>
#include <torch/csrc/autograd/autograd.h>

#include "worker/executor/base/operator_time.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

// Never all ones, which would make softmax's gradient zero. Every dtype holds these exactly, so
// a rerun in float64 gets the same ones.
Operand UpstreamFor(const at::Tensor& output, const Trial& trial, Rng& rng) {
  static const at::Tensor real = TensorOf({-2, -1.25, -0.75, -0.5, 0.25, 0.5, 1, 1.5, 1.75});
  static const at::Tensor complex = real + real.roll(4) * c10::complex<double>(0, 1);
  at::Tensor choices = output.is_complex() ? complex : real;
  if (trial.positive_upstream) choices = choices.abs();
  Operand upstream{RandomChoices(output.sizes(), choices.to(output.scalar_type()), rng)};
  switch (trial.upstream) {
    case Trial::kPlain:
      break;
    case Trial::kExpanded:  // As the gradient of a sum is.
      for (int64_t axis = 0; axis < output.dim(); ++axis) Expand(upstream, axis);
      break;
    case Trial::kTransposed:
      Transpose(upstream);
      break;
    case Trial::kStepped:
      Step(upstream);
      break;
    case Trial::kOffset:
      Offset(upstream, 3);
      break;
    case Trial::kChannelsLast:
      ChannelsLast(upstream);
      break;
  }
  return upstream;
}

// One trial's differentiation, on one side.
class Differentiation {
 public:
  Differentiation(const Trial& trial, std::vector<at::Tensor> tensors, const Forward& forward,
                  const PlaceUpstream& place)
      : trial_(trial), tensors_(std::move(tensors)), forward_(forward), place_(place) {}

  std::vector<Result> First() { return Named("the gradient of ", Backward(/*again=*/false)); }

  std::vector<Result> Second() {
    std::vector<at::Tensor> gradients = Backward(/*again=*/true);
    std::erase_if(gradients,
                  [](const at::Tensor& g) { return !g.defined() || !g.requires_grad(); });
    if (gradients.empty() || std::ranges::any_of(gradients, &at::Tensor::is_sparse)) return {};
    std::vector<at::Tensor> weights;
    weights.reserve(gradients.size());
    for (const at::Tensor& gradient : gradients) weights.push_back(Direction(gradient));
    std::vector<at::Tensor> leaves = inputs_;
    leaves.insert(leaves.end(), upstreams_.begin(), upstreams_.end());
    const std::vector<at::Tensor> second = Grad(gradients, leaves, weights, false);
    std::vector<Result> results = Named("the second derivative by ", second);
    for (size_t i = 0; i < upstreams_.size(); ++i) {
      results.push_back(OrZeros({Cat("the second derivative by grad_output ", i)},
                                second[inputs_.size() + i], upstreams_[i]));
    }
    return results;
  }

  std::vector<Result> ForwardMode() {
    const uint64_t level = torch::autograd::forward_ad::enter_dual_level();
    const auto leave =
        c10::make_scope_exit([&] { torch::autograd::forward_ad::exit_dual_level(level); });
    for (const int operand : trial_.differentiate) {
      at::Tensor& tensor = tensors_[operand];
      // A tangent gets its tensor's layout, and could not be written to an expanded one.
      if (std::ranges::count(tensor.strides(), 0) > 0) tensor = tensor.contiguous();
      tensor = at::_make_dual(tensor, Direction(tensor), static_cast<int64_t>(level));
    }
    std::vector<Result> results;
    bool any = false;
    const Rules& rules = trial_.call.op->rules;
    for (const Result& result : forward_(tensors_)) {
      if (!Counts(result) || !IsInexact(result.tensor.scalar_type())) continue;
      // A backward pass from eig's vectors raises by itself, since their phases are free.
      if (rules.Names(Rule::kFreeOutputs, Cat(result.returned)) ||
          (rules.Names(Rule::kProperty, "eig") && result.returned == 1)) {
        continue;
      }
      const at::Tensor& tangent = result.tensor._fw_grad(level);
      any |= tangent.defined();
      results.push_back(OrZeros({Cat("the tangent of ", result.name)}, tangent, result.tensor));
    }
    return any ? results : std::vector<Result>();
  }

  std::vector<Result> Checked() {
    constexpr double kStep = 1e-6;
    // Rounding of 1e-16 in the outputs is 1e-10 in their differences: a millionth of this.
    constexpr double kShareOfOutputs = 1e-4;
    const std::vector<at::Tensor> gradients = Backward(/*again=*/false);
    if (gradients.empty()) return {};
    Slopes slopes{.scale = kShareOfOutputs};
    std::vector<at::Tensor> directions;
    for (size_t i = 0; i < inputs_.size(); ++i) {
      directions.push_back(UpstreamFor(inputs_[i], trial_, rng_).values);
      if (!gradients[i].defined() || gradients[i]._is_zerotensor()) continue;
      const auto [sum, size] = Dot(gradients[i], directions[i]);
      slopes.by_autograd += sum;
      slopes.scale += size;
    }
    for (const double side : {1, -1}) {
      for (size_t i = 0; i < inputs_.size(); ++i) {
        const int operand = trial_.differentiate[i];
        const at::Tensor moved =
            trial_.call.operands[operand].values + directions[i] * side * kStep;
        tensors_[operand] = place_({moved}, inputs_[i].device()).requires_grad_();
      }
      const std::vector<at::Tensor> outputs = Outputs();
      for (size_t i = 0; i < outputs.size(); ++i) {
        const auto [sum, size] = Dot(outputs[i], upstreams_.at(i));
        slopes.by_differences += side * sum / (2 * kStep);
        slopes.scale += kShareOfOutputs * size;
      }
    }
    return {{"the slopes", -1, TensorOf({slopes.by_autograd, slopes.by_differences, slopes.scale}),
             /*is_number=*/true}};
  }

 private:
  static std::vector<at::Tensor> Grad(const std::vector<at::Tensor>& outputs,
                                      const std::vector<at::Tensor>& inputs,
                                      const std::vector<at::Tensor>& upstreams, bool again) {
    const OperatorTime timed;
    return torch::autograd::grad(outputs, inputs, upstreams, /*retain_graph=*/again,
                                 /*create_graph=*/again, /*allow_unused=*/true);
  }

  // The real inner product, on the host, and the sum of its terms' magnitudes.
  static std::pair<double, double> Dot(const at::Tensor& a, const at::Tensor& b) {
    const at::Tensor terms = Widened(ReadBack(a.detach())).conj() * Widened(ReadBack(b));
    return {terms.sum().item().toComplexDouble().real(), terms.abs().sum().item<double>()};
  }

  // No derivative is one of zeros.
  static Result OrZeros(Result result, const at::Tensor& derivative, const at::Tensor& like) {
    result.is_number = !derivative.defined() || derivative._is_zerotensor();
    result.tensor =
        result.is_number ? at::zeros(like.sizes(), like.scalar_type()) : derivative.detach();
    return result;
  }

  bool Counts(const Result& result) const {
    return result.tensor.defined() && !result.is_number &&
           !trial_.call.op->rules.Names(Rule::kNoGradient, Cat(result.returned));
  }

  at::Tensor Direction(const at::Tensor& like) {
    return place_(UpstreamFor(like, trial_, rng_), like.device());
  }

  std::vector<at::Tensor> Outputs() const {
    std::vector<at::Tensor> outputs;
    for (const Result& result : forward_(tensors_)) {
      if (Counts(result) && result.tensor.requires_grad()) outputs.push_back(result.tensor);
    }
    return outputs;
  }

  // `again`: so that they can be differentiated in their turn.
  std::vector<at::Tensor> Backward(bool again) {
    for (const int operand : trial_.differentiate) {
      inputs_.push_back(tensors_[operand] = tensors_[operand].detach().requires_grad_());
    }
    const std::vector<at::Tensor> outputs = Outputs();
    if (outputs.empty()) return {};
    for (const at::Tensor& output : outputs) {
      const at::Tensor upstream = Direction(output);
      upstreams_.push_back(again ? upstream.detach().requires_grad_() : upstream);
    }
    return Grad(outputs, inputs_, upstreams_, again);
  }

  // A result for each input, from the first of `derivatives`.
  std::vector<Result> Named(const char* what, const std::vector<at::Tensor>& derivatives) const {
    std::vector<Result> results;
    for (size_t i = 0; i < std::min(inputs_.size(), derivatives.size()); ++i) {
      const int operand = trial_.differentiate[i];
      results.push_back(
          OrZeros({.name = Cat(what, trial_.call.OperandName(operand)), .operand = operand},
                  derivatives[i], inputs_[i]));
    }
    return results;
  }

  const Trial& trial_;
  std::vector<at::Tensor> tensors_;
  const Forward& forward_;
  const PlaceUpstream& place_;
  Rng rng_{trial_.seed};
  std::vector<at::Tensor> inputs_;
  std::vector<at::Tensor> upstreams_;
};

}  // namespace

Slopes Slopes::Of(const Outcome& outcome) {
  const double* numbers = outcome.outputs.at(0).values.const_data_ptr<double>();
  return {numbers[0], numbers[1], numbers[2]};
}

std::vector<Result> Gradients(const Trial& trial, std::vector<at::Tensor> tensors,
                              const Forward& forward, const PlaceUpstream& place) {
  // Which of these a device gives to a fused kernel, which has no such derivatives, is its choice.
  if ((trial.derivative == Trial::kSecond || trial.derivative == Trial::kForwardMode) &&
      trial.call.op->rules.Names(Rule::kCategory, "sdpa") && tensors.at(0).dim() == 4) {
    return {};
  }
  // In the order of Trial::Derivative.
  constexpr std::array kMethods = {&Differentiation::First, &Differentiation::Second,
                                   &Differentiation::ForwardMode, &Differentiation::Checked};
  return (Differentiation(trial, std::move(tensors), forward, place).*kMethods[trial.derivative])();
}

}  // namespace torchcts
