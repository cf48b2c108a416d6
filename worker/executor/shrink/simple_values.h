// Gives a failing trial's tensors values that a line of Python can make.
#pragma once

#include <vector>

#include "worker/executor/shrink/search.h"

namespace torchcts {

// Returns what the failure needs of the values.
std::vector<Diagnosis::Need> SimplifyValues(Search& search);

}  // namespace torchcts
