// The kernels that sim cannot take from CPU as they are. Overloads are named as in Operator::name.
#pragma once

#include <ATen/core/boxing/KernelFunction.h>

#include <optional>
#include <string_view>

namespace sim {

// For overloads that only devices get. These take CPU tensors.
std::optional<c10::KernelFunction> FindHostKernel(std::string_view name);

// For allocation and views, which touch no values. These take sim tensors.
std::optional<c10::KernelFunction> FindDeviceKernel(std::string_view name);

// Makes scaled_dot_product_attention use sim's fused kernel wherever CPU would use its own.
void RegisterAttentionChoice();

}  // namespace sim
