// CTC, copies, and legal draws for random operators.
#include <cmath>
#include <numbers>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;

// Sums the probability of every alignment, over states that are the labels with blanks between.
double LabelProbability(const Tensor& probabilities, c10::IntArrayRef labels, int64_t blank) {
  std::vector<int64_t> states = {blank};
  for (const int64_t label : labels) states.insert(states.end(), {label, blank});
  std::vector<double> mass(states.size());
  mass[0] = 1;
  const auto table = probabilities.accessor<double, 2>();
  for (int64_t time = 0; time < table.size(0); ++time) {
    for (size_t s = states.size(); s-- > 0;) {
      if (s >= 1) mass[s] += mass[s - 1];
      if (s >= 2 && states[s] != states[s - 2]) mass[s] += mass[s - 2];
      mass[s] *= table[time][states[s]];
    }
  }
  return mass.back() + (labels.empty() ? 0 : mass[mass.size() - 2]);
}

NamedValues CtcLossReference(Arguments& a) {
  const Tensor probabilities = a["log_probs"].exp();
  const int64_t batch = probabilities.size(1);
  const std::vector<int64_t> steps = a.Ints("input_lengths", batch, 0);
  const std::vector<int64_t> labels = a.Ints("targets", 1, 0);
  std::vector<double> losses;
  int64_t start = 0;
  for (const int64_t length : a.Ints("target_lengths", batch, 0)) {
    const int64_t sample = std::ssize(losses);
    losses.push_back(-std::log(
        LabelProbability(probabilities.select(1, sample).slice(0, 0, steps[sample]),
                         c10::IntArrayRef(labels).slice(start, length), a.Int("blank", 0))));
    start += length;
  }
  return {{"loss", TensorOf(losses)}};
}

NamedValues MaskedScaleReference(Arguments& a) {
  return {{"output", a["input"] * a["mask"] * a.Real("scale", 1)}};
}

// `p` is the chance that an element is kept.
NamedValues DropoutReference(Arguments& a) {
  Rng rng(0);
  const Tensor mask = RandomTensor(a["input"].sizes(), Dtype::Double, 0, 1, rng) < a.Real("p", 1);
  return {{"output", a["input"] * mask / a.Real("p", 1)}, {"mask", mask.to(at::kByte)}};
}

Rng RngOfKey(const Arguments& a) {
  const Tensor words = a["key"].view(at::kLong);
  return Rng(Mix(words[0].item().toLong()) + Mix(words[1].item().toLong() + a.Int("data", 0)));
}

NamedValues DerivedKeysReference(Arguments& a) {
  Rng rng = RngOfKey(a);
  const Tensor keys = RandomTensor({a.Int("num_splits", 1), 2}, Dtype::UInt64, 0, 0x1p50, rng);
  return {{"keys", a.Has("num_splits") ? keys : keys[0]}};
}

NamedValues KeyedDrawReference(Arguments& a) {
  Rng rng = RngOfKey(a);
  const auto uniform = [&](double low, double high) {
    return RandomTensor(a[a.Has("draw") ? "draw" : "input"].sizes(), Dtype::Double, low, high, rng);
  };
  if (!a.Flag("normal")) return {{"draw", uniform(a.Real("low", 0), a.Real("high", 1))}};
  const Tensor standard = uniform(-1, 1).erfinv() * std::numbers::sqrt2;
  return {{"draw", standard * a.Real("std", 1) + a.Real("mean", 0)}};
}

}  // namespace

void AddOtherReferences(References& all) {
  all["ctc_loss"] = CtcLossReference;
  all["masked_scale"] = MaskedScaleReference;
  all["copy"] = [](Arguments& a) { return NamedValues{{"output", a["input"]}}; };
  // What only the vendor's next call reads.
  all["opaque"] = [](Arguments&) { return NamedValues(); };
  all["refusal"] = [](Arguments&) { return NamedValues{{"usable", false}}; };
  all["dropout"] = DropoutReference;
  all["derived_keys"] = DerivedKeysReference;
  all["keyed_draw"] = KeyedDrawReference;
}

}  // namespace torchcts
