#include <ATen/ops/cat.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;

// As cuDNN and MIOpen number them.
enum CellKind { kRelu, kTanh, kLstm, kGru };

struct CellState {
  Tensor h;
  Tensor c;
};

std::vector<Tensor> GatesOf(const Tensor& x, int64_t count) {
  return x.unflatten(-1, {count, -1}).unbind(-2);
}

// The two terms are what the input and the old state give the gates, each with its bias.
CellState Step(int64_t kind, const Tensor& of_input, const Tensor& of_state, const CellState& old) {
  if (kind == kGru) {
    const std::vector<Tensor> x = GatesOf(of_input, 3);
    const std::vector<Tensor> h = GatesOf(of_state, 3);
    const Tensor candidate = (x[2] + (x[0] + h[0]).sigmoid() * h[2]).tanh();
    return {candidate.lerp(old.h, (x[1] + h[1]).sigmoid())};
  }
  const Tensor sum = of_input + of_state;
  if (kind != kLstm) return {kind == kTanh ? sum.tanh() : sum.clamp_min(0)};
  const std::vector<Tensor> gates = GatesOf(sum, 4);
  const Tensor c = gates[1].sigmoid() * old.c + gates[0].sigmoid() * gates[2].tanh();
  return {gates[3].sigmoid() * c.tanh(), c};
}

// Its workspace is both terms and the old h, side by side, for a backward overload that lacks them.
NamedValues FusedCell(Arguments& a, CellKind kind) {
  if (a.Has("workspace")) {
    const int64_t gates = kind == kGru ? 3 : 4;
    const int64_t hidden = a["workspace"].size(1) / (2 * gates + 1);
    const std::vector<Tensor> parts = a["workspace"].split(gates * hidden, 1);
    a.Set("input_gates", parts[0]);
    a.Set("hidden_gates", parts[1]);
    a.Set("hx", parts[2]);
  }
  const Tensor no_bias = at::zeros({a["input_gates"].size(1)});
  const Tensor of_input = a["input_gates"] + a.Or("input_bias", no_bias);
  const Tensor of_state = a["hidden_gates"] + a.Or("hidden_bias", no_bias);
  const Tensor h = a.Or("hx", a["cx"]);
  const CellState next = Step(kind, of_input, of_state, {h, a["cx"]});
  return {{"hy", next.h}, {"cy", next.c}, {"workspace", at::cat({of_input, of_state, h}, 1)}};
}

NamedValues RecurrentReference(Arguments& a) {
  const int64_t kind = a.Int("mode", kLstm);
  const int64_t directions = a.Flag("bidirectional") ? 2 : 1;
  const int64_t units = a.Int("num_layers", 1) * directions;
  // For each layer and direction: the input's matrix, the state's, and perhaps a bias for each.
  const std::vector<Tensor> weights = a.Tensors("weight");
  const int64_t each = std::ssize(weights) / units;
  const Tensor first_c = a.Has("cx") ? a["cx"] : a.Tensors("hx").back();
  const auto by_time = [&](const Tensor& x) {
    return a.Flag("batch_first") ? x.transpose(0, 1) : x;
  };

  Tensor input = by_time(a["input"]);
  std::vector<Tensor> sides;
  std::vector<Tensor> last_h;
  std::vector<Tensor> last_c;
  for (int64_t unit = 0; unit < units; ++unit) {
    const auto term = [&](const Tensor& x, int64_t which) {
      const Tensor product = x.matmul(weights[unit * each + which].mT());
      return each > 2 ? product + weights[unit * each + 2 + which] : product;
    };
    CellState state = {a["hx"][unit], first_c[unit]};
    std::vector<Tensor> steps(input.size(0));
    for (int64_t done = 0; done < input.size(0); ++done) {
      const int64_t time = unit % directions == 0 ? done : input.size(0) - 1 - done;
      state = Step(kind, term(input[time], 0), term(state.h, 1), state);
      steps[time] = state.h;
    }
    last_h.push_back(state.h);
    last_c.push_back(state.c);
    sides.push_back(at::stack(steps));
    if (std::ssize(sides) == directions) input = at::cat(std::exchange(sides, {}), 2);
  }
  NamedValues results = {{"output", by_time(input)}, {"hy", at::stack(last_h)}};
  if (kind == kLstm) results["cy"] = at::stack(last_c);
  return results;
}

}  // namespace

void AddRecurrentReferences(References& all) {
  all["lstm_cell"] = [](Arguments& a) { return FusedCell(a, kLstm); };
  all["gru_cell"] = [](Arguments& a) { return FusedCell(a, kGru); };
  all["recurrent"] = RecurrentReference;
}

}  // namespace torchcts
