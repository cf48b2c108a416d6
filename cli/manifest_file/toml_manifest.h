#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace torchcts {

// The [tool.torchcts] table of a pyproject.toml, or one of its older names, as JSON.
// NotFound if it has none. `name` is for messages.
absl::StatusOr<std::string> ConvertTomlManifest(std::string_view text, std::string_view name);

}  // namespace torchcts
