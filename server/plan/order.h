// The order of a plan whose first cases matter most: --failed-first and --budget.
#pragma once

#include <vector>

#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Whether the spec's cases must begin in the plan's order.
bool IsOrdered(const v1::RunSpec& spec);

// Puts the spec's first cases first. With a budget, the others follow by what each is likely to
// tell for its cost. Otherwise they stay as they are.
void OrderCases(const v1::RunSpec& spec, std::vector<v1::PlannedCase>& cases);

}  // namespace torchcts
