// Charges a failure to the operator beneath it.
#pragma once

#include <vector>

#include "worker/executor/shrink/search.h"

namespace torchcts {

// The calls that the search's trial makes. Where the device would die of it, those that CPU makes.
std::vector<Call> CallsBeneath(Search& search, const Bench& bench);

// Goes on with the first of `calls` that fails by itself, in a way that explains the failure. False
// if there is none.
bool Descend(Search& search, const std::vector<Call>& calls);

}  // namespace torchcts
