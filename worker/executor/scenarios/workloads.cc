// Small models of common kinds, forward and for some steps of training.
#include <c10/core/GradMode.h>

#include <cmath>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

// A model makes its inputs and parameters, and returns its forward pass.
class Workload {
 public:
  Workload(Scene& scene, bool training) : scene(scene), training(training) {}

  // Uniform within `bound` of `centre`.
  Tensor Parameter(const std::string& name, c10::IntArrayRef sizes, double bound,
                   double centre = 0) {
    const Tensor tensor = scene.Random(sizes, centre - bound, centre + bound);
    return parameters.emplace_back(name, tensor.requires_grad_(training)).second;
  }
  // Scaled so that its outputs are about as large as its inputs.
  Tensor Weight(const std::string& name, c10::IntArrayRef sizes) {
    const auto inputs = static_cast<double>(c10::multiply_integers(sizes.slice(1)));
    return Parameter(name, sizes, std::sqrt(3 / inputs));
  }

  Scene& scene;
  const bool training;
  std::vector<std::pair<std::string, Tensor>> parameters;
  // Set for a classifier, whose loss is the cross entropy.
  Tensor labels;
};
using Pass = std::function<Tensor()>;
using Model = Pass (*)(Workload&);

constexpr int64_t kBatch = 2;
constexpr int64_t kHeads = 4;
constexpr int64_t kTokens = 19;
constexpr int64_t kHeadSize = 16;
constexpr int64_t kWidth = kHeads * kHeadSize;

Tensor Attend(const Tensor& q, const Tensor& k, const Tensor& v, const c10::IValue& mask,
              bool causal) {
  return Op("scaled_dot_product_attention",
            {q, k, v, mask, 0.0, causal, c10::IValue(), /*enable_gqa=*/k.size(1) != q.size(1)});
}

Pass Attention(Workload& w, int64_t key_heads, const c10::IValue& mask) {
  const Tensor q = w.Parameter("query", {kBatch, kHeads, kTokens, kHeadSize}, 2);
  const Tensor k = w.Parameter("key", {kBatch, key_heads, kTokens, kHeadSize}, 2);
  const Tensor v = w.Parameter("value", {kBatch, key_heads, kTokens, kHeadSize}, 2);
  return [=] { return Attend(q, k, v, mask, /*causal=*/mask.isNone()); };
}

// The second sequence is padded.
Pass MaskedAttention(Workload& w) {
  const Tensor lengths = TensorOf({kTokens, 11}).view({kBatch, 1, 1, 1});
  return Attention(w, kHeads, w.scene.Put(Op("arange", {kTokens}).lt(lengths)));
}

// A token at a time, each attending to a growing view of a cache that is written in place.
Pass Decoding(Workload& w) {
  const Tensor tokens = w.scene.Random({3, kBatch, kHeads, kTokens, kHeadSize}, -2, 2);
  return [=] {
    const Tensor cache = tokens.new_zeros({2, kBatch, kHeads, 32, kHeadSize});
    std::vector<Tensor> outputs;
    for (int64_t t = 0; t < kTokens; ++t) {
      const Tensor token = tokens.narrow(3, t, 1);
      cache.narrow(3, t, 1).copy_(token.slice(0, 1));
      const Tensor known = cache.narrow(3, 0, t + 1);
      outputs.push_back(Attend(token[0], known[0], known[1], {}, /*causal=*/false));
    }
    return Op("cat", {outputs, 2});
  };
}

std::function<Tensor(const Tensor&)> DecoderBlock(Workload& w, const std::string& name) {
  const Tensor gain = w.Parameter(name + ".gain", {kWidth}, 0.2, 1);
  const Tensor shift = w.Parameter(name + ".shift", {kWidth}, 0.2);
  const Tensor qkv = w.Weight(name + ".qkv", {3 * kWidth, kWidth});
  const Tensor merge = w.Weight(name + ".merge", {kWidth, kWidth});
  const Tensor up = w.Weight(name + ".up", {2 * kWidth, kWidth});
  const Tensor bias = w.Parameter(name + ".bias", {2 * kWidth}, 0.2);
  const Tensor down = w.Weight(name + ".down", {kWidth, 2 * kWidth});
  return [=](const Tensor& input) {
    const auto norm = [&](const Tensor& x) {
      return Op("layer_norm", {x, Ints{kWidth}, gain, shift});
    };
    const Tensor heads = Op("linear", {norm(input), qkv})
                             .view({kBatch, kTokens, 3, kHeads, kHeadSize})
                             .permute({2, 0, 3, 1, 4});
    const Tensor mixed = Attend(heads[0], heads[1], heads[2], {}, /*causal=*/true);
    const Tensor x = input.add(Op("linear", {mixed.transpose(1, 2).flatten(2), merge}));
    return x.add(Op("linear", {Op("gelu", {Op("linear", {norm(x), up, bias})}), down}));
  };
}

// Its output layer shares the embedding.
Pass Transformer(Workload& w) {
  constexpr int64_t kVocabulary = 53;
  const Tensor tokens = w.scene.Indices({kBatch, kTokens}, kVocabulary);
  w.labels = w.scene.Indices({kBatch * kTokens}, kVocabulary);
  const Tensor embedding = w.Weight("embedding", {kVocabulary, kWidth});
  const Tensor positions = w.Parameter("positions", {kTokens, kWidth}, 0.5);
  const auto first = DecoderBlock(w, "block0");
  const auto second = DecoderBlock(w, "block1");
  return [=] {
    const Tensor x = second(first(Op("embedding", {embedding, tokens}).add(positions)));
    return Op("linear", {x, embedding}).flatten(0, 1);
  };
}

// Two frozen layers, each with an adapter of rank 4.
Pass Lora(Workload& w) {
  const Tensor input = w.scene.Random({kBatch, kTokens, kWidth});
  std::vector<std::array<Tensor, 3>> layers;
  for (const std::string name : {"layer0", "layer1"}) {
    layers.push_back({w.scene.Random({kWidth, kWidth}, -0.2, 0.2),
                      w.Weight(name + ".a", {4, kWidth}), w.Weight(name + ".b", {kWidth, 4})});
  }
  return [=] {
    Tensor x = input;
    for (const auto& [frozen, a, b] : layers) {
      const Tensor adapted = Op("linear", {Op("linear", {x, a}), b});
      x = Op("silu", {Op("linear", {x, frozen}).add(adapted, 0.5)});
    }
    return x;
  };
}

std::function<Tensor(const Tensor&)> ConvNorm(Workload& w, const std::string& name, int64_t inputs,
                                              int64_t outputs, int64_t groups) {
  const Tensor kernel = w.Weight(name + ".kernel", {outputs, inputs / groups, 3, 3});
  const Tensor gain = w.Parameter(name + ".gain", {outputs}, 0.2, 1);
  const Tensor shift = w.Parameter(name + ".shift", {outputs}, 0.2);
  const Tensor mean = w.scene.Random({outputs}, -0.1, 0.1);
  const Tensor variance = w.scene.Random({outputs}, 0.5, 1.5);
  return [=, training = w.training](const Tensor& x) {
    const Ints ones = {1, 1};
    const Tensor y = Op("conv2d", {x, kernel, c10::IValue(), ones, ones, ones, groups});
    return Op("batch_norm", {y, gain, shift, mean, variance, training, 0.1, 1e-5, true});
  };
}

Pass Vision(Workload& w) {
  const Tensor images = w.scene.Random({4, 3, 18, 18});
  w.labels = w.scene.Indices({4}, 10);
  const auto stem = ConvNorm(w, "stem", 3, 16, 1);
  const auto depthwise = ConvNorm(w, "depthwise", 16, 16, 16);
  const auto dense = ConvNorm(w, "dense", 16, 16, 1);
  const Tensor head = w.Weight("head", {10, 16});
  // Rounding decides the side of a kink, and with it a whole gradient. So training has none.
  const char* activation = w.training ? "silu" : "relu";
  const char* pool = w.training ? "avg_pool2d" : "max_pool2d";
  return [=] {
    const Tensor x = Op(pool, {Op(activation, {stem(images)}), Ints{2, 2}});
    const Tensor y = Op(activation, {x.add(dense(Op(activation, {depthwise(x)})))});
    return Op("linear", {Op("adaptive_avg_pool2d", {y, Ints{1, 1}}).flatten(1), head});
  };
}

void Infer(Scene& scene, Model model) {
  Workload workload(scene, /*training=*/false);
  scene.Show("the output", model(workload)());
}

void Train(Scene& scene, Model model) {
  Workload workload(scene, /*training=*/true);
  const Pass pass = model(workload);
  Tensor target;
  for (int step = 1; step <= 3; ++step) {
    const Tensor output = pass();
    if (!target.defined()) target = scene.Random(output.sizes());
    // A mean over all elements would leave float16 no digits for the gradients.
    const Tensor loss = workload.labels.defined()
                            ? Op("cross_entropy_loss", {output, workload.labels})
                            : output.sub(target).square().sum(-1).mean();
    loss.backward();
    scene.Show(Cat("the loss of step ", step), loss);
    const c10::NoGradGuard no_grad;
    for (const auto& [name, parameter] : workload.parameters) {
      scene.Show(Cat("the gradient of ", name, " in step ", step), parameter.grad());
      parameter.sub_(parameter.grad(), 0.02);
      parameter.grad().zero_();
    }
  }
}

struct WorkloadRow {
  const char* name;
  Model model;
  const char* category;
  bool trains = true;
};
const WorkloadRow kWorkloads[] = {
    {"attention.causal", [](Workload& w) { return Attention(w, kHeads, {}); }, "sdpa"},
    {"attention.masked", MaskedAttention, "sdpa"},
    {"attention.grouped", [](Workload& w) { return Attention(w, 2, {}); }, "gqa_sdpa"},
    {"attention.decoding", Decoding, "sdpa", /*trains=*/false},
    {"transformer", Transformer, "workload_e2e"},
    {"lora", Lora, "workload_e2e"},
    {"vision", Vision, "workload_e2e"}};

}  // namespace

void AddWorkloads(Scenarios& all) {
  for (const WorkloadRow& row : kWorkloads) {
    all.push_back({"workloads",
                   row.name,
                   "inference",
                   7,
                   "",
                   "float",
                   kCompared,
                   row.category,
                   {{"s0", [&](Scene& scene) { Infer(scene, row.model); }}}});
    if (!row.trains) continue;
    all.push_back({"workloads",
                   row.name,
                   "training",
                   7,
                   "training",
                   "float",
                   kCompared,
                   row.category,
                   {{"s0", [&](Scene& scene) { Train(scene, row.model); }}}});
  }
}

}  // namespace torchcts
