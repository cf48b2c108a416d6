#pragma once

#include <string_view>

namespace torchcts {

// The suite of users' own tests. They have a catalog of their own, which goes by this name where
// others go by a dtype.
inline constexpr std::string_view kCustomTests = "custom";

}  // namespace torchcts
