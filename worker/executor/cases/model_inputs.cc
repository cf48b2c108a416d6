#include "worker/executor/cases/model_inputs.h"

#include <ATen/ops/empty.h>
#include <ATen/ops/repeat_interleave.h>
#include <ATen/ops/view_as_complex.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <numbers>

#include "worker/executor/base/tensors.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

// A longer tensor repeats so many values. It is prime, and above most vocabularies.
constexpr int64_t kDrawnPeriod = 65521;

// A finite number stays finite in a narrower dtype, as a mask's lowest value must.
double RealIn(const Json& number, Dtype dtype) {
  if (number.is_object()) return std::stod(number["float"].get<std::string>());
  const Limits limits = LimitsOf(dtype);
  return std::clamp(number.is_boolean() ? number.get<bool>() : number.get<double>(), limits.lowest,
                    limits.highest);
}

at::Tensor KeptValues(const Json& numbers, Dtype dtype) {
  const bool whole = !IsInexact(dtype);
  const at::Tensor values = at::empty({std::ssize(numbers)}, whole ? at::kLong : at::kDouble);
  for (int64_t i = 0; i < values.numel(); ++i) {
    const Json& number = numbers[i];
    if (whole) {
      values.data_ptr<int64_t>()[i] =
          number.is_number_integer() ? number.get<int64_t>() : number == true;
    } else {
      values.data_ptr<double>()[i] = RealIn(number, dtype);
    }
  }
  return values.to(dtype);
}

at::Tensor KeptRuns(const Json& runs, Dtype dtype) {
  Json values = Json::array();
  Json lengths = Json::array();
  for (const Json& run : runs) {
    values.push_back(run[0]);
    lengths.push_back(run[1]);
  }
  return KeptValues(values, dtype).repeat_interleave(KeptValues(lengths, at::kLong));
}

// Normal within the range; whole numbers are uniform, since they are mostly positions.
std::vector<double> DrawLike(const Json& stats, Dtype dtype, int64_t count, Rng& rng) {
  const double low = RealIn(stats["low"], dtype);
  const double high = RealIn(stats["high"], dtype);
  const double mean = stats["mean"];
  const double deviation = stats["deviation"];
  std::vector<double> values(count);
  for (double& value : values) {
    if (!IsInexact(dtype)) {
      value = std::floor(rng.Uniform(low, high + 1));
      continue;
    }
    value = mean + deviation * std::sqrt(-2 * std::log1p(-rng.Uniform(0, 1))) *
                       std::cos(rng.Uniform(0, 2 * std::numbers::pi));
    // Clamping would make ties that the model never had.
    if (!(value >= low && value <= high))
      value = std::lerp(value < low ? low : high, std::clamp(mean, low, high), rng.Uniform(0, 1));
  }
  auto next = values.begin();
  for (const Json& share : stats.value("shares", Json::array())) {
    const auto wanted = static_cast<int64_t>(share[1].get<double>() * static_cast<double>(count));
    next = std::fill_n(next, std::min(wanted, values.end() - next), RealIn(share[0], dtype));
  }
  if (next != values.begin()) rng.Shuffle(values);
  return values;
}

at::Tensor DrawnValues(const Json& tensor, Dtype dtype, int64_t count, Rng& rng) {
  // For a tensor whose values the operator only moves, or overwrites.
  static const Json kAny = {{"low", -4}, {"high", 4}, {"mean", 0}, {"deviation", 1}};
  const int64_t period = std::min(count, kDrawnPeriod);
  const int64_t parts = c10::isComplexType(dtype) ? 2 : 1;
  at::Tensor values = TensorOf(DrawLike(tensor.value("stats", kAny), dtype, parts * period, rng));
  if (parts == 2) values = at::view_as_complex(values.view({period, 2}));
  return Repeated(Cast(values, dtype), count);
}

}  // namespace

Operand SketchModelInput(const Json& tensor, Dtype dtype) {
  const std::vector<int64_t> sizes = tensor["sizes"];
  Operand operand{.values = at::empty({}, dtype).expand(sizes),
                  .conj = tensor.value("conj", false) && c10::isComplexType(dtype),
                  .neg = tensor.value("neg", false)};
  if (tensor.contains("strides") && operand.values.numel() > 0)
    operand.layout = {tensor["strides"], tensor.value("offset", int64_t{0})};
  return operand;
}

Operand MakeModelInput(const Json& tensor, Dtype dtype, Rng& rng) {
  Operand operand = SketchModelInput(tensor, dtype);
  const std::vector<int64_t> sizes = operand.values.sizes().vec();
  std::vector<int64_t> distinct = sizes;
  for (size_t axis = 0; operand.layout && axis < sizes.size(); ++axis) {
    if (operand.layout->strides[axis] == 0) distinct[axis] = 1;
  }
  at::Tensor values = operand.values.numel() == 0 ? at::empty({0}, dtype)
                      : tensor.contains("values") ? KeptValues(tensor["values"], dtype)
                      : tensor.contains("runs")
                          ? KeptRuns(tensor["runs"], dtype)
                          : DrawnValues(tensor, dtype, c10::multiply_integers(distinct), rng);
  values = values.view(distinct);

  // Elements that share their memory must be equal, and as_strided reads around its input.
  const bool has_storage = tensor.contains("storage");
  if (operand.layout && (has_storage || !NestingOf(sizes, *operand.layout, INT64_MAX))) {
    Layout& layout = *operand.layout;
    const int64_t length =
        std::max(tensor.value("storage", int64_t{0}), layout.offset + Span(sizes, layout));
    const at::Tensor base = DrawnValues(tensor, dtype, length, rng);
    const at::Tensor view = base.as_strided(distinct, layout.strides, layout.offset);
    values = ApplyBits(view.copy_(ApplyBits(values, operand.conj, operand.neg)), operand.conj,
                       operand.neg);
    if (has_storage) layout.storage = base;
  }
  const bool is_packed = distinct == sizes && values.is_contiguous() && !has_storage;
  operand.values =
      is_packed && values.storage_offset() == 0 ? values : Packed(values.expand(sizes));
  return operand;
}

}  // namespace torchcts
