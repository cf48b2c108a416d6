// Tensors and arguments as Python expressions, each on one line.
#pragma once

#include <string>
#include <string_view>

#include "worker/executor/calls/call.h"

namespace torchcts {

// A longer tensor is written as a pattern, if it has one.
inline constexpr int64_t kMostListedValues = 24;

// What goes between a literal's quotes. Whatever is not printable ASCII becomes '?'.
std::string PythonEscaped(std::string_view text);

// "1.5, torch.nan", for a vector.
std::string PythonNumbers(const at::Tensor& values);

// On the CPU. Where the values are many and have no pattern, it gives others and clears `exact`.
std::string PythonTensor(const at::Tensor& values, bool& exact);

// What makes the operand of its flat base, which has that length: "[1:].view(2, 3).t()".
std::string PythonView(const Operand& operand, int64_t length);

// An argument that is no tensor.
std::string PythonArgument(const Param& param, const c10::IValue& value);

}  // namespace torchcts
