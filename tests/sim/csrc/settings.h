// Reads the names of faults and legal differences, and switches them on.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kind.h"

namespace sim {

// Every kind of fault.
const std::vector<const Kind*>& FaultKinds();

// Replaces all faults and legal differences; README.md gives the syntax. Raises ValueError, and
// changes nothing, if either text is wrong. No operator may be running on sim meanwhile.
void Configure(std::string_view faults, std::string_view legal);

// Spells out one fault as "KIND:OVERLOAD[:PARAMETER]" for each overload that it goes into.
std::vector<std::string> Resolve(std::string_view fault);

// How many calls have met a fault or legal difference since the last Configure.
int64_t TriggerCount();

}  // namespace sim
