#include "worker/executor/cases/path_shape_inputs.h"

#include <ATen/ops/imag.h>

#include <map>
#include <nlohmann/json.hpp>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

struct Wanted {
  std::vector<int64_t> sizes;
  Dtype dtype;
  double low;
  double high;
  double share;
  Rng& rng;

  at::Tensor Random(Dtype as) const { return RandomTensor(sizes, as, low, high, rng); }

  // Evenly spaced over the range.
  at::Tensor Ramp(bool shuffled) const {
    std::vector<double> values(c10::multiply_integers(sizes));
    const double step = (high - low) / std::max(static_cast<double>(values.size()) - 1, 1.0);
    for (size_t i = 0; i < values.size(); ++i) values[i] = low + step * static_cast<double>(i);
    if (shuffled) rng.Shuffle(values);
    return Cast(TensorOf(values), dtype).view(sizes);
  }

  at::Tensor Matrices(bool hermitian) const {
    TORCH_CHECK(sizes.size() >= 2, "this fill is for matrices");
    return DominantMatrices(sizes, dtype, hermitian, rng);
  }
};

const std::map<std::string, at::Tensor (*)(const Wanted&)> kInputFills = {
    {"uniform", [](const Wanted& w) { return w.Random(w.dtype); }},
    {"whole", [](const Wanted& w) { return Cast(w.Random(Dtype::Long), w.dtype); }},
    {"distinct", [](const Wanted& w) { return w.Ramp(/*shuffled=*/true); }},
    {"rising", [](const Wanted& w) { return w.Ramp(/*shuffled=*/false); }},
    {"signs",
     [](const Wanted& w) {
       return RandomChoices(w.sizes, Cast(TensorOf({1, -1}), w.dtype), w.rng);
     }},
    {"mask",
     [](const Wanted& w) {
       return Cast(RandomTensor(w.sizes, Dtype::Double, 0, 1, w.rng).lt(w.share), w.dtype);
     }},
    {"dominant", [](const Wanted& w) { return w.Matrices(/*hermitian=*/false); }},
    {"definite", [](const Wanted& w) { return w.Matrices(/*hermitian=*/true); }},
    {"pivoted", [](const Wanted& w) { return w.Matrices(/*hermitian=*/false).flip(-2); }},
};

// [batch, heads, sequence, width], as it lies after a projection: the sequence outside the heads.
bool HeadsInner(Operand& operand) {
  std::vector<int64_t> sizes = operand.values.sizes().vec();
  if (sizes.size() != 4 || sizes[1] < 2 || sizes[2] < 2) return false;
  std::swap(sizes[1], sizes[2]);
  Layout layout{PackedStrides(sizes)};
  std::swap(layout.strides[1], layout.strides[2]);
  operand.layout = std::move(layout);
  return true;
}

const std::map<std::string, bool (*)(Operand&)> kInputLayouts = {
    {"transposed", Transpose},
    {"permuted", Permute},
    {"stepped", Step},
    {"gapped", Gap},
    {"offset", [](Operand& operand) { return Offset(operand, 1); }},
    {"expanded", [](Operand& operand) { return Expand(operand, 0); }},
    {"expanded_last", [](Operand& operand) { return Expand(operand, operand.values.dim() - 1); }},
    {"channels_last", ChannelsLast},
    {"heads_inner", HeadsInner},
    {"conj", [](Operand& operand) { return operand.conj = operand.values.is_complex(); }},
};

// A dropped tail shows only if it mattered, so every second line ends in a value that does.
void EndLinesWith(const at::Tensor& lines, int64_t axis, double value) {
  const at::Tensor ends = Packed(lines.select(axis, -1));
  ends.view({-1})
      .slice(0, 0, ends.numel(), 2)
      .fill_(Cast(TensorOf({value}), ends.scalar_type())[0]);
  lines.select(axis, -1).copy_(ends);
}

}  // namespace

void MakePathShapeInput(const Json& tensor, Rng& rng, Operand& operand) {
  const auto [low, high] = tensor.value("range", std::pair(-1.0, 1.0));
  const Wanted wanted{tensor.at("sizes").get<std::vector<int64_t>>(),
                      operand.values.scalar_type(),
                      low,
                      high,
                      tensor.value("share", 0.5),
                      rng};
  operand.Set(kInputFills.at(tensor.value("fill", "uniform"))(wanted));

  // Of several axes the last counts; with none, the tensor is one line.
  const Json axes = tensor.value("axis", Json());
  const at::Tensor lines = axes.empty() ? operand.values.view({-1}) : operand.values;
  const int64_t axis = axes.empty() ? 0 : axes.back().get<int64_t>();
  const Json last = tensor.value("last", Json());
  if (!last.is_null() && lines.numel() > 0) EndLinesWith(lines, axis, last.get<double>());
  for (const Json& bin : tensor.value("real", Json::array()))
    at::imag(lines.select(axis, bin.get<int64_t>())).zero_();

  for (const std::string& name : tensor.value("layouts", std::vector<std::string>())) {
    if (kInputLayouts.at(name)(operand)) continue;
    throw std::runtime_error(Cat("the layout ", name, " changes nothing in a tensor of sizes ",
                                 ListText(wanted.sizes), "; drop it, or change the sizes"));
  }
}

}  // namespace torchcts
