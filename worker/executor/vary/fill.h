// New values for operands that keep a call valid.
#pragma once

#include <vector>

#include "worker/executor/base/rng.h"
#include "worker/executor/calls/call.h"

namespace torchcts {

// Gives each input its new sizes. Data is refilled within its old range, or by its Rule::kFill;
// a fixed argument repeats what it had; indices are spread over what they now index, from its last
// element down.
void Reshape(Call& call, const std::vector<std::vector<int64_t>>& sizes, Rng& rng);

// Gives each input that has a Rule::kFill new values by that rule, unless its values are `kept`.
void GiveStructure(Call& call, const std::vector<at::Tensor>& kept, Rng& rng);

// Well conditioned at any size, with distinct eigenvalues.
at::Tensor DominantMatrices(c10::IntArrayRef sizes, Dtype dtype, bool hermitian, Rng& rng);

// Whether its shape is to change when a call's rank does.
bool IsResizable(const Call& call, const Operand& operand);

// Whether the operator's cost grows with this operand's values: Rule::kMaxValue.
bool IsCostly(const Call& call, int operand);

// How many positions an index operand may name; 0 if it is none, or they cannot be told.
int64_t IndexBound(const Call& call, int operand);

// Data operands whose values need no structure.
std::vector<int> FreeOperands(const Call& call);
// Those of them that are floating or complex.
std::vector<int> FreeInexactOperands(const Call& call);

}  // namespace torchcts
