// Where several answers are legal, what they all have in common is compared instead.
#pragma once

#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

// Replaces the outputs of an operator that has a Rule::kProperty by its invariants: U S Vh and
// Uh U for an SVD, the input at the returned indices for a sort. Others are left as they are.
// False, with outcome.error set, if the outputs make no sense, as with an index out of range.
bool ReduceToInvariants(const Trial& trial, Outcome& outcome);

}  // namespace torchcts
