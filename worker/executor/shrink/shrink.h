// Changes one thing of a failing trial at a time. What the failure survives is kept, and what it
// does not survive is a need.
#pragma once

#include <vector>

#include "worker/executor/shrink/search.h"

namespace torchcts {

std::vector<Diagnosis::Need> Shrink(Search& search);

}  // namespace torchcts
