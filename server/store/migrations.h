#pragma once

#include <absl/status/status.h>

#include <span>

#include "server/store/database.h"

namespace torchcts {

// The scripts in migrations/, in order. A store's format is the number that it has had.
std::span<const char* const> BuiltInMigrations();

// Reads only. FailedPrecondition for a store of a later format, or another program's database.
absl::Status CheckFormat(Database& database, std::span<const char* const> migrations);

// Applies those that the store lacks: all of them, or none.
absl::Status Migrate(Database& database, std::span<const char* const> migrations);

}  // namespace torchcts
