// The values of scripts: how they become an operator's arguments, and how they are shown.
#pragma once

#include <ATen/core/function_schema.h>

#include "worker/executor/scenes/scene.h"

namespace torchcts {

using Stack = std::vector<c10::IValue>;

c10::IValue ListOf(const Stack& items);

// Each given value has its parameter's name, or "". Throws NotApplicable if they do not fit, as
// where another PyTorch has another schema.
Stack Bind(const c10::FunctionSchema& schema,
           const std::vector<std::pair<std::string, c10::IValue>>& given);

// Contiguous copies on the host of every tensor in it, whatever their layout.
std::vector<at::Tensor> ContentsOf(const c10::IValue& value);

// Nullopt where that has no meaning.
std::optional<bool> SharesStorage(const c10::IValue& result, const c10::IValue& input);

// On the CPU's side, throws NotApplicable unless the manifest allows that dtype beside the tested
// one.
void NeedDtype(const Scene& scene, Dtype dtype);

// Tensors of every kind, numbers, and lists of them.
void ShowValue(Scene& scene, const std::string& name, const c10::IValue& value);

// An out= argument fit to take this result, and holding other values.
c10::IValue TargetLike(const c10::IValue& result, c10::Device device);

// Requires the indices of a sparse tensor to be valid. Its dense form does not tell.
void RequireWellFormed(Scene& scene, const at::Tensor& sparse);

}  // namespace torchcts
