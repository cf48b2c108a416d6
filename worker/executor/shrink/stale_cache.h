// Tells a cache whose key leaves something out from a bug of one call.
#pragma once

#include "worker/executor/shrink/search.h"

namespace torchcts {

// At a size that the process has not met, the failing call is made, and then `variant`, which has
// its shapes. If only the second fails, that pair takes the trial's place, and it returns true.
bool ShowStaleCache(Search& search, Call variant);

}  // namespace torchcts
