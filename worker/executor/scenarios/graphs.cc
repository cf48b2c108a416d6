// Autograd beyond one operator: changes in place, and graphs with shared and repeated parts.
#include <c10/core/GradMode.h>

#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

using Overwrite = void (*)(const Tensor&);
// clang-format off
const std::pair<const char*, Overwrite> kOverwrites[] = {
    {"add_", [](const Tensor& t) { t.add_(1); }},
    {"zero_", [](const Tensor& t) { t.zero_(); }},
    {"copy_", [](const Tensor& t) { t.copy_(t.neg()); }},
    {"view", [](const Tensor& t) { t.select(0, 1).mul_(2); }},
    {"detached", [](const Tensor& t) { t.detach().fill_(3); }},
    {"out", [](const Tensor& t) { Op("neg.out", {t.clone(), t}); }},
};
// clang-format on

void SavedTensorMustNotChange(Scene& s, const char* how, Overwrite overwrite) {
  const Tensor leaf = s.Random({3, 4}).requires_grad_();
  const Tensor saved = s.Random({3, 4});
  leaf.mul(saved).sum().backward();  // So that only the change can be why the next one raises.
  const Tensor loss = leaf.mul(saved).sum();
  overwrite(saved);
  s.RequireRaises(Cat("backward() after a saved tensor was changed by ", how),
                  [&] { loss.backward(); });
}

void WritesThroughViews(Scene& s) {
  const Tensor x = s.Random({4, 6}).requires_grad_();
  const Tensor y = s.Random({4}).requires_grad_();
  const Tensor base = x.clone();
  base.select(1, 2).copy_(y.sin());
  base.t().narrow(0, 3, 2).mul_(3);
  base.backward(s.Random({4, 6}));
  s.Show("the base", base);
  s.Show("the gradient of the base", x.grad());
  s.Show("the gradient of what was written", y.grad());
}

void GradientsAccumulate(Scene& s) {
  const Tensor x = s.Random({5, 3}).t().detach().requires_grad_();
  const Tensor shared = x.tanh();
  const Tensor result = shared.mul(shared).add(shared.exp());
  for (int pass = 1; pass <= 3; ++pass) {
    result.backward(s.Random({3, 5}), /*retain_graph=*/true);
    s.Show(Cat("the gradient after pass ", pass), x.grad());
  }
}

void CrossesToTheHost(Scene& s) {
  const Tensor x = s.Random({5, 3}).requires_grad_();
  x.sin().cpu().cos().to(s.device()).backward(s.Random({5, 3}));
  s.Show("the gradient", x.grad());
}

void DeepGraph(Scene& s) {
  const Tensor x = s.Random({33}).requires_grad_();
  const Tensor step = s.Random({33}, -0.002, 0.002);
  Tensor y = x;
  for (int i = 0; i < 1000; ++i) y = y.addcmul(y.sin(), step);
  y.backward(s.Random({33}));
  s.Show("result", y);
  s.Show("the gradient", x.grad());
}

}  // namespace

void AddGraphs(Scenarios& all) {
  Scenario changes{"autograd", "saved_tensor", "inplace_detection", 3, "training", "any", kAlone};
  for (const auto& entry : kOverwrites) {
    changes.acts.push_back(
        {entry.first, [&](Scene& s) { SavedTensorMustNotChange(s, entry.first, entry.second); }});
  }
  all.push_back(std::move(changes));
  all.push_back({"autograd",
                 "graph",
                 "engine",
                 3,
                 "training",
                 "float",
                 kCompared,
                 "backward",
                 {{"views", WritesThroughViews},
                  {"accumulation", GradientsAccumulate},
                  {"host", CrossesToTheHost}}});
  all.push_back({"stress",
                 "graph",
                 "depth",
                 8,
                 "training",
                 "float32",
                 kCompared,
                 "backward",
                 {{"1000_steps", DeepGraph}}});
}

}  // namespace torchcts
