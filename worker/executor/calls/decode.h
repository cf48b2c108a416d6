// Calls from their JSON form, which recorded and authored ones share. docs/cases.md describes it.
#pragma once

#include <functional>
#include <optional>
#include <string_view>

#include "worker/executor/base/tables.h"
#include "worker/executor/calls/call.h"

namespace torchcts {

// `dtype` is the case's, for which an authored call says "tested". `file` holds a recorded call's
// tensor bytes. Nullopt if this PyTorch lacks the overload or a dtype; throws if the call is
// malformed.
std::optional<Call> DecodeCall(const Json& json, Dtype dtype, std::string_view file = {});

// The same, with another maker for the members of the call's "tensors".
using MakeOperand = std::function<Operand(const Json& tensor, Dtype dtype)>;
std::optional<Call> DecodeCall(const Json& json, Dtype dtype, const MakeOperand& make);

}  // namespace torchcts
