// The live dispatcher's ATen overloads, and what our tables have for each.
#pragma once

#include "worker/executor/base/tables.h"

namespace torchcts {

// An array of Overload, as in case.proto, sorted by name.
Json ListOverloads();

}  // namespace torchcts
