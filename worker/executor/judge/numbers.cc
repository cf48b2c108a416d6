#include "worker/executor/judge/numbers.h"

#include <algorithm>

#include "worker/executor/base/text.h"

namespace torchcts {

Precision MeasureErrors(const Numbers& actual, const Numbers& expected, double scale,
                        const Limits& limits, bool pointwise) {
  const auto ulp_of = [&](double size) {
    return std::ldexp(limits.epsilon, std::ilogb(std::max(size, limits.smallest_normal)));
  };
  const double ulp_of_scale = ulp_of(scale);
  double error = 0;
  double ulps = 0;
  double dot = 0;
  double actual_norm = 0;
  double expected_norm = 0;
  for (int64_t i = 0; i < actual.size() && scale > 0; ++i) {
    const Number a = actual[i];
    const Number e = expected[i];
    if (!IsFinite(a) || !IsFinite(e)) continue;
    const Number x = a / scale;
    const Number y = e / scale;
    dot += x.real() * y.real() + x.imag() * y.imag();
    actual_norm += std::norm(x);
    expected_norm += std::norm(y);
    if (a == e) continue;
    const double distance = Size(a - e);
    error = std::max(error, distance);
    ulps = std::max(ulps, distance / (pointwise ? ulp_of(Size(e)) : ulp_of_scale));
  }
  Precision precision = {.max_error = error, .max_ulps = ulps};
  if (actual_norm > 0 && std::isfinite(actual_norm)) {
    precision.cosine = dot / std::sqrt(actual_norm * expected_norm);
  }
  return precision;
}

std::string ElementText(const at::Tensor& tensor, int64_t i) {
  const at::Tensor element = tensor.view({-1})[i];
  if (tensor.scalar_type() == Dtype::Bool) {
    const uint8_t byte = *static_cast<const uint8_t*>(element.const_data_ptr());
    return byte > 1 ? Cat("the byte ", byte) : byte == 1 ? "True" : "False";
  }
  if (tensor.scalar_type() == Dtype::UInt64) return Cat(*element.const_data_ptr<uint64_t>());
  if (!IsInexact(tensor.scalar_type())) return Cat(element.item().toLong());
  const auto part = [&](double x) {
    char text[32];
    const bool is_double = c10::toRealValueType(tensor.scalar_type()) == Dtype::Double;
    std::snprintf(text, sizeof text, "%.*g", is_double ? 17 : 9, x);
    return std::string(text);
  };
  const Number x = Numbers(element)[0];
  if (!tensor.is_complex()) return part(x.real());
  return Cat(part(x.real()), std::signbit(x.imag()) ? "" : "+", part(x.imag()), 'j');
}

std::string IndexText(c10::IntArrayRef sizes, int64_t flat) {
  std::vector<int64_t> index(sizes.size());
  for (size_t axis = sizes.size(); axis-- > 0; flat /= sizes[axis])
    index[axis] = flat % sizes[axis];
  return ListText(index);
}

}  // namespace torchcts
