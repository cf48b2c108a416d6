// Makes the tensors of a recording's calls again, from their values or their statistics.
#pragma once

#include "worker/executor/base/rng.h"
#include "worker/executor/base/tables.h"
#include "worker/executor/calls/call.h"

namespace torchcts {

Operand MakeModelInput(const Json& tensor, Dtype dtype, Rng& rng);

// With its sizes and layout alone. Its values take no memory, and must not be read.
Operand SketchModelInput(const Json& tensor, Dtype dtype);

}  // namespace torchcts
