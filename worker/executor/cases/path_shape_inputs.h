// The values and layouts that a path-shape row asks for. docs/path-shapes.md lists them.
#pragma once

#include "worker/executor/base/rng.h"
#include "worker/executor/base/tables.h"
#include "worker/executor/calls/call.h"

namespace torchcts {

// Makes the operand what `tensor` describes, in the dtype that it has. Throws if a layout would
// change nothing, since the row would then miss its branch.
void MakePathShapeInput(const Json& tensor, Rng& rng, Operand& operand);

}  // namespace torchcts
