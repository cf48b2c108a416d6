// SHA-256 digests, in hexadecimal.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace torchcts {

std::string Sha256(std::string_view bytes);

// Of a file of any size. Errors name the path.
absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& path);

}  // namespace torchcts
