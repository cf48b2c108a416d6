#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "proto/shared/descriptor.h"

namespace torchcts {

// A file's bytes. One that is larger than `max_bytes` is refused unread. Errors name the path.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path,
                                     uint64_t max_bytes = uint64_t{2} << 30);

// Replaces the file by rename, so that a reader sees the old bytes or the new, and a failure
// leaves the old. Its folder must exist.
absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes);

// Returns once the file and its name would outlast a loss of power.
absl::Status SyncFile(const std::filesystem::path& path);

// Makes the file if need be, and locks it for as long as the descriptor is open. AlreadyExists if
// another process holds it.
absl::StatusOr<Descriptor> TryLock(const std::filesystem::path& path);

}  // namespace torchcts
