#include "worker/executor/base/tensors.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/real.h>
#include <ATen/ops/view_as_complex.h>

#include <algorithm>
#include <cmath>
#include <cstring>

namespace torchcts {
namespace {

// Long tensors repeat a random stretch, which is much quicker. Its length is prime, so that an
// index that wraps at a power of two lands on another value.
constexpr int64_t kRandomPeriod = 8191;

}  // namespace

std::vector<int64_t> PackedStrides(c10::IntArrayRef sizes) {
  std::vector<int64_t> strides(sizes.size());
  int64_t stride = 1;
  for (size_t axis = sizes.size(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= std::max<int64_t>(sizes[axis], 1);
  }
  return strides;
}

at::Tensor Packed(const at::Tensor& tensor) {
  at::Tensor packed = at::detail::empty_cpu(tensor.sizes(), tensor.scalar_type());
  // A trial makes a dozen of these, and copy_ takes longer to start than to copy.
  if (!tensor.is_cpu() || !tensor.is_contiguous() || tensor.is_conj() || tensor.is_neg() ||
      tensor._is_zerotensor()) {
    return packed.copy_(tensor);
  }
  if (packed.numel() > 0) std::memcpy(packed.data_ptr(), tensor.const_data_ptr(), packed.nbytes());
  return packed;
}

at::Tensor TensorOf(const std::vector<double>& values) {
  at::Tensor tensor = at::empty({std::ssize(values)}, at::kDouble);
  std::ranges::copy(values, tensor.mutable_data_ptr<double>());
  return tensor;
}

at::Tensor Widened(const at::Tensor& tensor) {
  return tensor.to(tensor.is_complex() ? at::kComplexDouble : at::kDouble).contiguous();
}

at::Tensor Cast(const at::Tensor& tensor, Dtype dtype) {
  if (tensor.is_complex() && !c10::isComplexType(dtype)) return Cast(at::real(tensor), dtype);
  const bool wraps = tensor.is_floating_point() && c10::isIntegralType(dtype, false);
  return (wraps ? tensor.to(at::kDouble).clamp(-0x1p62, 0x1p62).to(at::kLong) : tensor)
      .to(dtype)
      .contiguous();
}

at::Tensor Repeated(const at::Tensor& period, int64_t count) {
  if (period.numel() == count) return period.view({count});
  at::Tensor result = at::empty({count}, period.scalar_type());
  auto* bytes = static_cast<char*>(result.data_ptr());
  size_t done = std::min(period.nbytes(), result.nbytes());
  if (done > 0) std::memcpy(bytes, period.data_ptr(), done);
  for (; done > 0 && done < result.nbytes(); done *= 2) {
    std::memcpy(bytes + done, bytes, std::min(done, result.nbytes() - done));
  }
  return result;
}

at::Tensor RandomTensor(c10::IntArrayRef sizes, Dtype dtype, double low, double high, Rng& rng) {
  const int64_t count = c10::multiply_integers(sizes);
  const bool complex = c10::isComplexType(dtype);
  const Limits limits = LimitsOf(dtype);
  low = std::clamp(low, limits.lowest, limits.highest);
  high = std::clamp(high, limits.lowest, limits.highest);
  std::vector<double> values(std::min(count, kRandomPeriod) * (complex ? 2 : 1));
  const bool whole = !IsInexact(dtype);
  for (double& value : values) {
    value = whole ? std::floor(rng.Uniform(std::ceil(low), std::floor(high) + 1))
                  : rng.Uniform(low, high);
  }
  at::Tensor period = TensorOf(values);
  if (complex) period = at::view_as_complex(period.view({period.numel() / 2, 2}));
  return Repeated(Cast(period, dtype), count).view(sizes);
}

at::Tensor RandomChoices(c10::IntArrayRef sizes, const at::Tensor& choices, Rng& rng) {
  const int64_t count = c10::multiply_integers(sizes);
  const at::Tensor period = at::empty({std::min(count, kRandomPeriod)}, choices.scalar_type());
  const size_t width = choices.itemsize();
  auto* to = static_cast<char*>(period.data_ptr());
  const auto* from = static_cast<const char*>(choices.const_data_ptr());
  for (int64_t i = 0; i < period.numel(); ++i) {
    std::memcpy(to + i * width, from + rng.Below(choices.numel()) * width, width);
  }
  return Repeated(period, count).view(sizes);
}

std::pair<double, double> FiniteRange(const at::Tensor& tensor) {
  const at::Tensor wide = Widened(tensor);
  const auto* values = static_cast<const double*>(wide.const_data_ptr());
  double low = kInfinity;
  double high = -kInfinity;
  for (size_t i = 0; i < wide.nbytes() / sizeof(double); ++i) {
    if (!std::isfinite(values[i])) continue;
    low = std::min(low, values[i]);
    high = std::max(high, values[i]);
  }
  return low <= high ? std::pair(low, high) : std::pair(0.0, 0.0);
}

bool SameBits(const at::Tensor& a, const at::Tensor& b) {
  return a.sizes() == b.sizes() && a.scalar_type() == b.scalar_type() &&
         (a.numel() == 0 || std::memcmp(a.const_data_ptr(), b.const_data_ptr(), a.nbytes()) == 0);
}

}  // namespace torchcts
