// The ways to lay an operand out in memory. Each returns false, and changes nothing, where the
// result would be no different from a plain tensor.
#pragma once

#include "worker/executor/calls/call.h"

namespace torchcts {

// Moves it, in the layout that it has, this many elements into its base. With 0 it only gains
// guards.
bool Offset(Operand& operand, int64_t elements);
// The last two axes that are longer than 1 change places in memory.
bool Transpose(Operand& operand);
// All axes lie in reverse order; for three long axes or more.
bool Permute(Operand& operand);
// Every second element of the last long axis.
bool Step(Operand& operand);
// Each row is contiguous, with a gap after it at every level, so that no axes can be merged.
bool Gap(Operand& operand);
// For ranks 4 and 5.
bool ChannelsLast(Operand& operand);
// Stride 0 along this axis, whose slices all become the first.
bool Expand(Operand& operand, int64_t axis);
// The last slice along the first long axis starts just past this many elements.
bool Stretch(Operand& operand, int64_t elements);

}  // namespace torchcts
