// Making and reading CPU tensors, in every tested dtype. PyTorch's own kernels lack some of them.
#pragma once

#include <ATen/core/Tensor.h>

#include <vector>

#include "worker/executor/base/dtypes.h"
#include "worker/executor/base/rng.h"

namespace torchcts {

std::vector<int64_t> PackedStrides(c10::IntArrayRef sizes);

// The same values, contiguous, at offset 0 and with the usual strides on axes of extent 1.
at::Tensor Packed(const at::Tensor& tensor);

// A float64 vector.
at::Tensor TensorOf(const std::vector<double>& values);

// In float64 or complex128, contiguous.
at::Tensor Widened(const at::Tensor& tensor);

// Like Tensor::to, but defined for all finite values: one outside an integer dtype's range wraps.
at::Tensor Cast(const at::Tensor& tensor, Dtype dtype);

// A vector of `count` elements: those of `period`, again and again.
at::Tensor Repeated(const at::Tensor& period, int64_t count);

// Uniform in [low, high], as far as the dtype reaches; for complex dtypes, each part is.
at::Tensor RandomTensor(c10::IntArrayRef sizes, Dtype dtype, double low, double high, Rng& rng);

// Each element is one of the `choices`, a vector.
at::Tensor RandomChoices(c10::IntArrayRef sizes, const at::Tensor& choices, Rng& rng);

// The least and greatest finite value or part; 0 and 0 if there is none.
std::pair<double, double> FiniteRange(const at::Tensor& tensor);

// Whether two contiguous tensors have the same shape, dtype and bytes.
bool SameBits(const at::Tensor& a, const at::Tensor& b);

}  // namespace torchcts
