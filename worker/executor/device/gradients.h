// Gradients run live: the forward call with requires_grad, then autograd on the same side. A
// recorded backward would hold CPU's own kernels, and skip the backend's.
#pragma once

#include <cmath>
#include <functional>
#include <string>
#include <vector>

#include "worker/executor/device/execute.h"

namespace torchcts {

// Something that a call gave back, still on its device.
struct Result {
  std::string name;
  int returned = -1;
  at::Tensor tensor;
  bool is_number = false;
  int operand = -1;
};

using Forward = std::function<std::vector<Result>(const std::vector<at::Tensor>&)>;
// Puts an upstream gradient on its output's device, and keeps it for inspection.
using PlaceUpstream = std::function<at::Tensor(Operand, c10::Device)>;

// The outputs of a trial of Trial::kChecked.
struct Slopes {
  static Slopes Of(const Outcome& outcome);
  double Gap() const { return std::abs(by_autograd - by_differences) / scale; }

  double by_autograd = 0;
  double by_differences = 0;
  // The size of their terms, and of the rounding in the differences.
  double scale = 0;
};

// What trial.derivative asks for; nothing if no output can be differentiated.
std::vector<Result> Gradients(const Trial& trial, std::vector<at::Tensor> tensors,
                              const Forward& forward, const PlaceUpstream& place);

}  // namespace torchcts
