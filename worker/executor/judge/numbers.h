// A tensor's elements as a judge reads, measures and shows them.
#pragma once

#include <cmath>
#include <complex>
#include <string>

#include "worker/executor/base/tensors.h"
#include "worker/executor/judge/values.h"

namespace torchcts {

using Number = std::complex<double>;

inline double Size(Number x) { return x.imag() == 0 ? std::abs(x.real()) : std::abs(x); }
inline bool IsFinite(Number x) { return std::isfinite(x.real()) && std::isfinite(x.imag()); }
inline bool IsNan(Number x) { return std::isnan(x.real()) || std::isnan(x.imag()); }

// A tensor's elements, in float64.
class Numbers {
 public:
  explicit Numbers(const at::Tensor& tensor) {
    if (!tensor.defined()) return;
    wide_ = Widened(tensor);
    parts_ = static_cast<const double*>(wide_.const_data_ptr());
    size_ = wide_.numel();
    complex_ = wide_.is_complex();
  }
  explicit operator bool() const { return wide_.defined(); }
  int64_t size() const { return size_; }
  Number operator[](int64_t i) const {
    return complex_ ? Number(parts_[2 * i], parts_[2 * i + 1]) : parts_[i];
  }

 private:
  at::Tensor wide_;
  const double* parts_ = nullptr;
  int64_t size_ = 0;
  bool complex_ = false;
};

// The worst errors among the finite elements. `scale` is the largest expected magnitude. An ULP is
// that of each element if `pointwise`, and else that of `scale`, since terms may cancel.
Precision MeasureErrors(const Numbers& actual, const Numbers& expected, double scale,
                        const Limits& limits, bool pointwise);

std::string ElementText(const at::Tensor& tensor, int64_t i);
// "[2, 0]"
std::string IndexText(c10::IntArrayRef sizes, int64_t flat);

}  // namespace torchcts
