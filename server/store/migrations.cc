#include "server/store/migrations.h"

#include <absl/strings/str_format.h>

#include "proto/shared/status.h"
#include "proto/shared/version.h"

namespace torchcts {
namespace {

constexpr int64_t kApplicationId = 0x54435453;  // "TCTS"

constexpr const char* kMigrations[] = {
#include "migrations.inc"
};

}  // namespace

std::span<const char* const> BuiltInMigrations() { return kMigrations; }

absl::Status CheckFormat(Database& database, std::span<const char* const> migrations) {
  ASSIGN_OR_RETURN(const int64_t application, database.Integer("PRAGMA application_id"));
  ASSIGN_OR_RETURN(const int64_t format, database.Integer("PRAGMA user_version"));
  ASSIGN_OR_RETURN(const int64_t tables, database.Integer("SELECT count(*) FROM sqlite_schema"));
  if (format < 0 || (application != kApplicationId && (tables > 0 || format > 0))) {
    return absl::FailedPreconditionError(
        "the store is another program's database; use another --data-dir");
  }
  if (format > std::ssize(migrations)) {
    return absl::FailedPreconditionError(absl::StrFormat(
        "the store has format %d, and torchctsd %s knows formats up to %d; use the newer "
        "torchctsd that wrote it, or another --data-dir",
        format, kVersion, migrations.size()));
  }
  return absl::OkStatus();
}

absl::Status Migrate(Database& database, std::span<const char* const> migrations) {
  RETURN_IF_ERROR(CheckFormat(database, migrations));
  ASSIGN_OR_RETURN(const int64_t format, database.Integer("PRAGMA user_version"));
  if (format == std::ssize(migrations)) return absl::OkStatus();
  return database.Transaction([&] {
    for (const char* script : migrations.subspan(format)) RETURN_IF_ERROR(database.Script(script));
    return database.Script(absl::StrFormat("PRAGMA application_id = %d; PRAGMA user_version = %d",
                                           kApplicationId, migrations.size()));
  });
}

}  // namespace torchcts
