// Faults in what a device has beside its operators: "runtime:NAME". README.md describes each.
#pragma once

#include <string_view>
#include <vector>

namespace sim {

// Raises ValueError if there is no such fault.
std::string_view FindRuntimeFault(std::string_view name);

// Replaces those that are on.
void SetRuntimeFaults(std::vector<std::string_view> names);

bool HasRuntimeFault(std::string_view name);

}  // namespace sim
