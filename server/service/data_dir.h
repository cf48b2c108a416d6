// A coordinator's data directory, and the commands that work on one while no coordinator does.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <ostream>
#include <string>
#include <vector>

#include "proto/shared/descriptor.h"

namespace torchcts {

inline constexpr char kStoreName[] = "store.sqlite";
inline constexpr char kTlsFolder[] = "tls";

// Makes it if need be. Nobody else can use it while the descriptor is open.
absl::StatusOr<Descriptor> LockDataDir(const std::filesystem::path& folder);

struct InitOptions {
  // Beside this machine's own names.
  std::vector<std::string> hosts;
  // The lab's own, or both empty.
  std::filesystem::path certificates;
  std::filesystem::path key;
  bool new_admin_token = false;
};

// Makes what is missing of the store, the TLS files and an admin token, and says what it did.
absl::Status InitDataDir(const std::filesystem::path& folder, const InitOptions& options,
                         std::ostream& out);

// Puts a backup in the store's place. The old store is moved aside, not deleted.
absl::Status RestoreDataDir(const std::filesystem::path& folder,
                            const std::filesystem::path& backup, std::ostream& out);

}  // namespace torchcts
