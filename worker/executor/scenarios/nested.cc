// Operators on nested tensors of the strided layout. The jagged one is a Python class.
#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

constexpr int64_t kFeatures = 8;

struct Sequences {
  Scene& scene;
  const Ints& lengths;

  // Each member is [length, kFeatures].
  Tensor Nested() const {
    std::vector<Tensor> members;
    members.reserve(lengths.size());
    for (const int64_t length : lengths) members.push_back(scene.Random({length, kFeatures}));
    return Op("_nested_tensor_from_tensor_list", {members});
  }
  // As [batch, heads, length, features].
  Tensor Heads() const {
    return Nested().reshape({std::ssize(lengths), -1, 1, kFeatures}).transpose(1, 2).contiguous();
  }
};

void ShowMembers(Scene& scene, const Tensor& result) {
  if (!result.is_nested()) return scene.Show("result", result);
  int place = 0;
  for (const Tensor& member : result.unbind()) scene.Show(Cat("result[", place++, ']'), member);
}

Tensor LinearGradient(const Sequences& s) {
  const Tensor weight = s.scene.Random({5, kFeatures}).requires_grad_();
  const Tensor padded = Op("linear", {s.Nested(), weight}).to_padded_tensor(0);
  padded.backward(s.scene.Random(padded.sizes()));
  return weight.grad();
}

struct NestedRow {
  const char* op;
  const char* category;
  Tensor (*result)(const Sequences&);
  const char* needs = "nested";
};

// clang-format off
const NestedRow kNestedRows[] = {
    {"unbind", "exact", [](const Sequences& s) { return s.Nested(); }},
    {"to", "exact", [](const Sequences& s) { return s.Nested().cpu().to(s.scene.device()); }},
    {"to_padded_tensor", "exact", [](const Sequences& s) { return s.Nested().to_padded_tensor(-3); }},
    {"select", "exact", [](const Sequences& s) { return s.Nested().select(0, 1); }},
    {"transpose", "exact", [](const Sequences& s) { return s.Nested().transpose(1, 2).contiguous(); }},
    {"add", "elementwise", [](const Sequences& s) { return Op("add.Tensor", {s.Nested(), s.Nested()}); }},
    {"mul", "elementwise", [](const Sequences& s) { return Op("mul.Tensor", {s.Nested(), s.Nested()}); }},
    {"nn.functional.gelu", "elementwise", [](const Sequences& s) { return Op("gelu", {s.Nested()}); }},
    {"softmax", "reduction", [](const Sequences& s) { return s.Nested().softmax(1); }},
    {"nn.functional.layer_norm", "norm", [](const Sequences& s) {
       return Op("layer_norm", {s.Nested(), Ints{kFeatures}, s.scene.Random({kFeatures}),
                                s.scene.Random({kFeatures})}); }},
    {"nn.functional.linear", "matmul", [](const Sequences& s) {
       return Op("linear", {s.Nested(), s.scene.Random({5, kFeatures}), s.scene.Random({5})}); }},
    {"bmm", "matmul", [](const Sequences& s) {
       return Op("bmm", {s.Nested(), s.Nested().transpose(1, 2)}); }},
    {"nn.functional.scaled_dot_product_attention", "nested_sdpa", [](const Sequences& s) {
       return Op("scaled_dot_product_attention", {s.Heads(), s.Heads(), s.Heads()}); }},
    {"nn.functional.linear.backward", "matmul_backward", LinearGradient, "nested training"},
};
// clang-format on

}  // namespace

void AddNested(Scenarios& all) {
  static const std::pair<const char*, Ints> kLengths[] = {
      {"ragged", {3, 1, 5}}, {"even", {4, 4}}, {"long", {65, 2, 33, 7}}};
  for (const NestedRow& row : kNestedRows) {
    Scenario scenario{"operators", row.op,  "nested",  5,
                      row.needs,   "float", kCompared, row.category};
    for (const auto& entry : kLengths) {
      scenario.acts.push_back({entry.first, [&](Scene& scene) {
                                 ShowMembers(scene, row.result({scene, entry.second}));
                               }});
    }
    all.push_back(std::move(scenario));
  }
}

}  // namespace torchcts
