// Ways to make a trial smaller that keep the rest of it as it is. Each returns false where it does
// not fit.
#pragma once

#include "worker/executor/device/trial.h"
#include "worker/executor/vary/axes.h"

namespace torchcts {

// Whether the strides are a contiguous tensor's, but on axes of extent 1.
bool IsPacked(const Operand& operand);

// Gives the out= targets the shapes that the results now have, and their dtypes unless
// `keep_dtypes`.
bool FitTargets(Trial& trial, bool keep_dtypes);

// As FindAxes(), but the same axis of all the members of a long list is one group.
Axes AxesToShrink(const Call& call);

// Keeps the first elements along a group of axes, or the last. Layouts keep their order and gaps.
bool Narrow(Call& call, const AxisGroup& group, int64_t extent, bool keep_last);

// Drops the axis, counted from the end, of each input in which it has extent 1.
bool DropAxis(Call& call, int64_t from_end);

// The length of the call's lists of tensors. 0 if it has none.
int64_t ListLength(const Call& call);
// Makes each list of that length, of tensors or numbers, hold copies of these members.
bool PickMembers(Call& call, const std::vector<int64_t>& members);

// Keeps the layout, and drops a base that holds the old values.
void SetValues(Operand& operand, const at::Tensor& values);
// For an operand with a layout: its base, and so its values.
void SetBase(Operand& operand, const at::Tensor& base);

}  // namespace torchcts
