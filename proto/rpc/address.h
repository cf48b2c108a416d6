#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace torchcts {

// Where a coordinator listens.
struct Address {
  std::filesystem::path socket;  // Absolute.

  // "unix:/run/torchcts.sock"
  std::string ToString() const;
  // The same for gRPC, which reads it as a URI.
  std::string ToUri() const;
};

// Takes "unix:PATH". Anything else, and a path that no socket can have, is InvalidArgument.
absl::StatusOr<Address> ParseAddress(std::string_view text);

}  // namespace torchcts
