#pragma once

#include <string>

#include "server/plan/contract.h"

namespace torchcts {

// What CPU supports in one contract and not in the other: a count, then a line for each name.
std::string DescribeDifferences(const Contract& before, const Contract& after);

}  // namespace torchcts
