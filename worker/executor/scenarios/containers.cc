// Packed weights: they must survive the device, and a user's decoder must dequantize them.
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/scenarios/all.h"
#include "worker/executor/scenarios/container_formats.h"
#include "worker/executor/scenes/python.h"

namespace torchcts {
namespace {

using at::Tensor;

// As a decoder is promised.
constexpr int kContainerElements = 128;

// `first_code` is negative for quantized weights; else the codes count up from it.
Container MakeContainer(const ContainerFormat& format, int first_code, Rng& rng) {
  const bool has_sign = format.scale == ContainerFormat::kWithZero ||
                        std::ranges::any_of(format.numbers, [](double x) { return x < 0; });
  std::vector<double> weights(kContainerElements);
  for (int i = 0; i < kContainerElements; ++i) {
    // Stretches differ in size, so that another block's scale gives other numbers.
    weights[i] = rng.Uniform(has_sign ? -0.7 : 0.01, 1) * std::ldexp(0.29, i / 16 % 3 + i / 32);
  }
  Container container = Quantize(format, weights);
  for (int i = 0; i < kContainerElements && first_code >= 0; ++i) {
    container.codes[i] = static_cast<uint8_t>((first_code + i) % format.numbers.size());
  }
  return container;
}

Tensor BytesOf(const std::vector<uint8_t>& bytes) {
  return TensorOf({bytes.begin(), bytes.end()}).to(at::kByte);
}

Tensor FloatsOf(const std::vector<double>& values) { return TensorOf(values).to(at::kFloat); }

void MoveContainer(Scene& scene, const ContainerFormat& format, const Container& container) {
  const bool coded = !container.scale_codes.empty();
  const bool nvfp4 = format.scale == ContainerFormat::kE4M3Scaled;
  const std::pair<const char*, Tensor> parts[] = {
      {"the codes", BytesOf(PackCodes(format, container.codes))},
      {"the scales", coded ? BytesOf(container.scale_codes) : FloatsOf(container.scales)},
      {"the zero points", FloatsOf(container.zero_points)},
      {"the tensor's scale", FloatsOf(std::vector(nvfp4 ? 1 : 0, container.tensor_scale))}};
  for (const auto& [name, host] : parts) {
    if (host.numel() == 0) continue;
    const Tensor there = host.to(scene.device(), host.scalar_type(), false, /*copy=*/true);
    scene.Expect(name, there, host);
    scene.Expect(Cat("a copy of ", name), there.clone(), host);
    if (host.numel() > 1) {
      scene.Expect(Cat("all but the first of ", name), there.slice(0, 1).clone(), host.slice(0, 1));
    }
  }
}

// What a decoder did, if it made one of the usual mistakes.
std::string Diagnose(const ContainerFormat& format, const Container& right, const Tensor& result) {
  const auto is = [&](const std::vector<double>& values) {
    return TensorOf(values).allclose(Widened(result), 1e-4, 0, /*equal_nan=*/true);
  };
  if (result.sizes() != c10::IntArrayRef{kContainerElements} || result.is_complex() ||
      is(Dequantize(format, right))) {
    return "";
  }
  if (is({right.codes.begin(), right.codes.end()})) {
    return "returns the raw codes. It must dequantize: find each code's number, and apply the "
           "scale";
  }
  if (is(Dequantize(format, {right.codes}))) {
    return "returns the codes' numbers without the scale. It must dequantize";
  }
  if (is(Dequantize(format, {right.codes, right.scales}))) return "ignores the zero point";
  Container swapped = right;
  for (size_t i = 0; i < swapped.codes.size(); ++i) swapped.codes[i] = right.codes[i ^ 1];
  if (format.bits != 4 || !is(Dequantize(format, swapped))) return "";
  return Cat("swaps the halves of each byte. The first element is in the ",
             format.low_first ? "low" : "high", " four bits");
}

void DecodeContainer(Scene& scene, const ContainerFormat& format, const Container& container) {
  const auto& decoders = scene.setup().settings.decoders;
  const auto decoder = decoders.find(format.name);
  if (decoder == decoders.end()) {
    throw NotApplicable{"custom_container_decoder_not_declared", "the manifest names no decoder"};
  }
  const Tensor result = PlayInPython(scene, "decoders:decode",
                                     {{"name", decoder->second},
                                      {"packed", PackCodes(format, container.codes)},
                                      {"scales", container.scales},
                                      {"zero_points", container.zero_points},
                                      {"count", kContainerElements}})
                            .given.at(0);
  const std::string mistake = Diagnose(format, container, ReadBack(result));
  scene.Require(mistake.empty(), Cat(decoder->second, ' ', mistake), "wrong_value");
  const Tensor expected = FloatsOf(Dequantize(format, container));
  scene.Expect("the decoder's result", result, expected, "quant_decode");
  if (result.sizes() != expected.sizes() || result.scalar_type() != at::kFloat) return;
  // Codes span many powers of two, and beside the largest any answer would do for the small ones.
  const Tensor sizes = expected.abs().nan_to_num(1, 1);
  const double least = sizes.masked_select(sizes.gt(0)).min().item<double>();
  const Tensor units = sizes.clamp_min(std::max(least, 0x1p-100));
  scene.Expect("the result over each number's right size", ReadBack(result).div(units),
               expected.div(units), "quant_decode");
}

std::vector<Act> ContainerActs(const ContainerFormat& format,
                               void (*check)(Scene&, const ContainerFormat&, const Container&)) {
  std::vector<Act> acts;
  for (const int first : {-1, 0, kContainerElements}) {
    if (first >= std::ssize(format.numbers)) break;
    acts.push_back({first < 0 ? "weights" : Cat("codes_from_", first), [=, &format](Scene& scene) {
                      check(scene, format, MakeContainer(format, first, scene.rng()));
                    }});
  }
  return acts;
}

}  // namespace

void AddContainers(Scenarios& all) {
  for (const ContainerFormat& format : ContainerFormats()) {
    all.push_back({"dtypes", format.name, "container", 6, "quantized_container_plumbing", "any",
                   kAlone, "exact", ContainerActs(format, MoveContainer)});
    all.push_back({"dtypes", format.name, "decoder", 6, "custom_quantized_decode", "any", kAlone,
                   "quant_decode", ContainerActs(format, DecodeContainer)});
    all.back().python = "decoders:decode";
  }
}

}  // namespace torchcts
