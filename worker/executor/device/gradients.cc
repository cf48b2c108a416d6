#include "worker/executor/device/gradients.h"

#include <ATen/TensorOperators.h>
#include <torch/csrc/autograd/autograd.h>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"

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

}  // namespace

std::vector<Result> Gradients(const Trial& trial, std::vector<at::Tensor> tensors,
                              const Forward& forward, const PlaceUpstream& place) {
  std::vector<at::Tensor> inputs;
  inputs.reserve(trial.differentiate.size());
  for (const int operand : trial.differentiate) {
    inputs.push_back(tensors[operand] = tensors[operand].detach().requires_grad_());
  }
  Rng rng(trial.seed);
  std::vector<at::Tensor> outputs;
  std::vector<at::Tensor> upstreams;
  for (const Result& result : forward(tensors)) {
    if (!result.tensor.defined() || !result.tensor.requires_grad() ||
        trial.call.op->rules.Names(Rule::kNoGradient, Cat(result.returned))) {
      continue;
    }
    outputs.push_back(result.tensor);
    upstreams.push_back(place(UpstreamFor(result.tensor, trial, rng), result.tensor.device()));
  }
  if (outputs.empty()) return {};

  const std::vector<at::Tensor> gradients = torch::autograd::grad(
      outputs, inputs, upstreams, /*retain_graph=*/false, /*create_graph=*/false,
      /*allow_unused=*/true);
  std::vector<Result> results;
  for (size_t i = 0; i < gradients.size(); ++i) {
    const int operand = trial.differentiate[i];
    // No gradient is a gradient of zeros.
    const bool zero = !gradients[i].defined() || gradients[i]._is_zerotensor();
    results.push_back({Cat("the gradient of ", trial.call.OperandName(operand)), -1,
                       zero ? Packed(trial.call.operands[operand].values).zero_() : gradients[i],
                       /*is_number=*/zero, operand});
  }
  return results;
}

}  // namespace torchcts
