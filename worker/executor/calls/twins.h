// Derives the calls of one overload from those of a relative, by their schemas.
#pragma once

#include <optional>

#include "worker/executor/calls/call.h"

namespace torchcts {

// The same call to another overload of the family: its out=, in-place, _copy or foreach form, or
// one that takes a number for a tensor or the reverse. Nullopt if the arguments do not carry over.
// The targets of an out= form are left for SizeTargets to make.
std::optional<Call> MakeTwin(const Call& call, const Operator& twin);

}  // namespace torchcts
