// Cases and reasons in words, for `torchcts explain`.
#pragma once

#include <string_view>

namespace torchcts {

// What the case with this id checks. Empty for a check that this version does not have.
std::string_view WhatItChecks(std::string_view id);

// What makes a case run that was held back, or skipped, for this reason. Empty if it is unknown.
std::string_view WayOut(std::string_view reason);

}  // namespace torchcts
