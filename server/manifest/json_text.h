#pragma once

#include <absl/status/statusor.h>

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

inline constexpr size_t kMaxJsonDepth = 32;

// Parses JSON from a user. A syntax error names its line, and nesting past kMaxJsonDepth is
// refused. The path of each key that an object repeats is added to `repeated_keys`, since
// JSON would keep the last one silently.
absl::StatusOr<nlohmann::json> ParseJsonText(std::string_view text,
                                             std::vector<std::string>& repeated_keys);

// "hardware.memory_model", or `supported_dtypes["torch.half"]` where the key is no plain word.
std::string KeyPath(std::string_view parent, std::string_view key);

}  // namespace torchcts
