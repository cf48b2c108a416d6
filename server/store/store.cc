// Opening a store, and its upkeep.
#include "server/store/store.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "proto/shared/files.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

absl::Status BackUpBeforeMigration(Database& database, const fs::path& file, int64_t formats) {
  ASSIGN_OR_RETURN(const int64_t format, database.Integer("PRAGMA user_version"));
  if (format == 0 || format == formats) return absl::OkStatus();
  const fs::path copy = absl::StrCat(file.string(), ".format-", format);
  absl::Status copied = database.CopyTo(copy, [] {});
  if (copied.ok()) copied = SyncFile(copy);
  if (copied.ok()) return copied;
  return {copied.code(), absl::StrCat("the store is not migrated, since it could not be backed up "
                                      "first (",
                                      copied.message(), "); make room, and start again")};
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const fs::path& file, Durability durability,
                                                   std::span<const char* const> migrations) {
  std::error_code error;
  const bool has_log = fs::exists(file.string() + "-wal", error);
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(file));
  // Exclusive, so that the log needs no shared memory, which some file systems lack.
  RETURN_IF_ERROR(database->Script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = ON"));
  if (absl::Status known = CheckFormat(*database, migrations); !known.ok()) {
    if (has_log) database->KeepLogOnClose();
    return known;
  }
  RETURN_IF_ERROR(
      database->Script(durability == Durability::kPowerLoss
                           ? "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; "
                             "PRAGMA journal_size_limit = 67108864; PRAGMA secure_delete = OFF"
                           : "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"));
  RETURN_IF_ERROR(BackUpBeforeMigration(*database, file, std::ssize(migrations)));
  RETURN_IF_ERROR(Migrate(*database, migrations));
  return std::unique_ptr<Store>(new Store(std::move(database)));
}

absl::Status Store::Verify(const fs::path& file) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Database> database, Database::Open(file));
  RETURN_IF_ERROR(CheckFormat(*database, BuiltInMigrations()));
  ASSIGN_OR_RETURN(const int64_t format, database->Integer("PRAGMA user_version"));
  ASSIGN_OR_RETURN(
      const int64_t whole,
      database->Integer("SELECT integrity_check = 'ok' FROM pragma_integrity_check LIMIT 1"));
  if (format > 0 && whole != 0) return absl::OkStatus();
  return absl::DataLossError(format == 0 ? "it holds no store" : "it is damaged");
}

absl::Status Store::BackUp(const fs::path& target) {
  absl::MutexLock lock(mu_);
  return database_->CopyTo(target, [&]() ABSL_NO_THREAD_SAFETY_ANALYSIS {
    mu_.unlock();
    absl::SleepFor(absl::Milliseconds(1));
    mu_.lock();
  });
}

absl::StatusOr<bool> Store::PruneOne(absl::Time run_horizon, absl::Time file_horizon) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t run,
                   database_->Integer("SELECT number FROM runs WHERE ended_at < ? LIMIT 1",
                                      {absl::ToUnixSeconds(run_horizon)}));
  if (run != 0) {
    RETURN_IF_ERROR(database_->Execute("DELETE FROM runs WHERE number = ?", {run}));
    return true;
  }
  ASSIGN_OR_RETURN(const int64_t file, database_->Integer(R"(
      SELECT number FROM files WHERE used_at < ? AND (digest IS NULL OR digest NOT IN (
        SELECT wheel FROM runs WHERE ended_at IS NULL UNION
        SELECT catalog_digest FROM runs JOIN pins ON run = number WHERE ended_at IS NULL))
      LIMIT 1)",
                                                          {absl::ToUnixSeconds(file_horizon)}));
  if (file == 0) return false;
  RETURN_IF_ERROR(database_->Execute("DELETE FROM files WHERE number = ?", {file}));
  return true;
}

absl::StatusOr<int64_t> Store::SizeInBytes() {
  absl::MutexLock lock(mu_);
  return database_->Integer(
      "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size");
}

}  // namespace torchcts
