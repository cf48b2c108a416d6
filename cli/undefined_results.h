// `sync-opinfo --discover-ieee754-undefined`.
#pragma once

#include <string>
#include <vector>

#include "cli/session.h"

namespace torchcts {

// Runs the NaN and Inf cases on CPU, and lists the operators for which it has no answer in some
// trial. No `dtypes`: float32. Returns the exit code.
int DiscoverUndefinedResults(const ServiceOptions& service, const std::vector<std::string>& dtypes,
                             Console& console);

}  // namespace torchcts
