// The float8 dtypes, and PyTorch's own quantized tensors.
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"

namespace torchcts {
namespace {

using at::Tensor;

constexpr std::pair<const char*, Dtype> kFloat8s[] = {{"float8_e4m3fn", at::kFloat8_e4m3fn},
                                                      {"float8_e5m2", at::kFloat8_e5m2},
                                                      {"float8_e4m3fnuz", at::kFloat8_e4m3fnuz},
                                                      {"float8_e5m2fnuz", at::kFloat8_e5m2fnuz}};

Tensor EveryCode(Dtype dtype) { return Op("arange", {256}).to(at::kByte).view(dtype); }

// Each finite number, each tie between two, and a number on either side of each tie. What lies
// out of range is left alone: some devices saturate, and some give NaN.
Tensor AroundEveryNumber(Dtype dtype) {
  const Tensor all = EveryCode(dtype).to(at::kDouble);
  const Tensor numbers = std::get<0>(all.masked_select(all.isfinite()).sort());
  const Tensor low = numbers.slice(0, 0, -1);
  const Tensor gap = numbers.slice(0, 1).sub(low);
  return Op("cat", {std::vector{numbers, low.add(gap, 0.25), low.add(gap, 0.5), low.add(gap, 0.75),
                                TensorOf({kNan})}});
}

std::vector<Act> Float8Acts(Dtype float8) {
  const Play decode = [=](Scene& s) {
    s.Show("result", s.Put(EveryCode(float8)).to(s.setup().tested));
  };
  const Play encode = [=](Scene& s) {
    const Tensor numbers = AroundEveryNumber(float8).to(s.setup().tested);
    s.Show("result", numbers.to(s.device()).to(float8));
  };
  const Play move = [=](Scene& s) {
    const Tensor codes = s.Put(EveryCode(float8).view({16, 16}));
    s.Show("the transposed copy", codes.t().contiguous());
    s.Show("the copy of a part", codes.narrow(1, 3, 7).clone());
    s.Show("the bytes", codes.view(at::kByte));
  };
  return {{"decode", decode}, {"encode", encode}, {"move", move}};
}

void ShowQuantized(Scene& scene, const Tensor& quantized) {
  scene.Require(quantized.is_quantized(), "the result is not a quantized tensor", "wrong_dtype");
  scene.Show("int_repr", Op("int_repr", {quantized}), "exact");
  scene.Show("the dequantized tensor", Op("dequantize.self", {quantized}));
}

// Scales are powers of two, so that dividing by one and multiplying by its inverse agree. The
// values pass both ends of the 8-bit dtypes' range.
Tensor PerTensor(const Tensor& values, Dtype dtype) {
  return Op("quantize_per_tensor", {values, 0.0625, 5, dtype});
}

Tensor PerChannel(Scene& s, Dtype dtype) {
  return Op("quantize_per_channel",
            {s.Random({7, 3, 11}, -20, 20), s.Put(TensorOf({0.5, 0.125, 0.03125}).to(at::kFloat)),
             s.Indices({3}, 9), 1, dtype});
}

using Quantize = Tensor (*)(Scene&, Dtype);
// clang-format off
const std::pair<const char*, Quantize> kQuantizedRows[] = {
    {"quantize_per_tensor",
     [](Scene& s, Dtype dtype) { return PerTensor(s.Random({5, 67}, -20, 20), dtype); }},
    {"quantize_per_channel", PerChannel},
    {"to", [](Scene& s, Dtype dtype) {
       return PerTensor(s.Draw({5, 67}, -20, 20), dtype).to(s.device()); }},
    {"clone", [](Scene& s, Dtype dtype) {
       return PerTensor(s.Random({5, 67}, -20, 20), dtype).t().narrow(0, 3, 9).clone(); }},
    {"nn.functional.relu", [](Scene& s, Dtype dtype) {
       return PerTensor(s.Random({5, 67}, -20, 20), dtype).relu(); }},
};
// clang-format on

}  // namespace

void AddNarrowDtypes(Scenarios& all) {
  for (const auto& [name, dtype] : kFloat8s) {
    all.push_back({"dtypes", name, "fp8", 4, "fp8", "float32 float16 bfloat16", kCompared, "exact",
                   Float8Acts(dtype)});
  }
  static const std::pair<const char*, Dtype> kQuantized[] = {
      {"quint8", at::kQUInt8}, {"qint8", at::kQInt8}, {"qint32", at::kQInt32}};
  for (const auto& row : kQuantizedRows) {
    Scenario scenario{"dtypes",  row.first, "quantized",          6, "native_quantization",
                      "float32", kCompared, "native_quantization"};
    for (const auto& entry : kQuantized) {
      scenario.acts.push_back({entry.first, [&](Scene& scene) {
                                 ShowQuantized(scene, row.second(scene, entry.second));
                               }});
    }
    all.push_back(std::move(scenario));
  }
}

}  // namespace torchcts
