// Catalogs and wheels. Each part is a write of its own, so that a large one holds up no result.
#include <absl/strings/str_cat.h>

#include "server/store/rows.h"
#include "server/store/store.h"

namespace torchcts {
namespace {

std::string_view NameOf(FileKind kind) { return kind == FileKind::kWheel ? "wheel" : "catalog"; }

}  // namespace

absl::StatusOr<int64_t> Store::BeginFile(FileKind kind) {
  absl::MutexLock lock(mu_);
  RETURN_IF_ERROR(database_->Execute("INSERT INTO files (kind) VALUES (?)", {NameOf(kind)}));
  return database_->Integer("SELECT last_insert_rowid()");
}

absl::Status Store::AddPart(int64_t file, int position, std::string_view bytes) {
  absl::MutexLock lock(mu_);
  return database_->Execute("INSERT INTO file_parts (file, position, part) VALUES (?, ?, ?)",
                            {file, position, Blob{bytes}});
}

absl::Status Store::SealFile(int64_t file, const std::string& digest) {
  absl::MutexLock lock(mu_);
  Database& database = *database_;
  return database.Transaction([&] {
    RETURN_IF_ERROR(
        database.Execute("UPDATE OR IGNORE files SET digest = ? WHERE number = ?", {digest, file}));
    return database.Execute("DELETE FROM files WHERE number = ? AND digest IS NULL", {file});
  });
}

absl::Status Store::DropFile(int64_t file) {
  absl::MutexLock lock(mu_);
  return database_->Execute("DELETE FROM files WHERE number = ?", {file});
}

absl::StatusOr<bool> Store::UseFile(FileKind kind, const std::string& digest) {
  absl::MutexLock lock(mu_);
  // Files are kept for days, so most uses need no write.
  RETURN_IF_ERROR(
      database_->Execute("UPDATE files SET used_at = unixepoch() "
                         "WHERE kind = ? AND digest = ? AND used_at < unixepoch() - 3600",
                         {NameOf(kind), digest}));
  ASSIGN_OR_RETURN(const int64_t found,
                   database_->Integer("SELECT 1 FROM files WHERE kind = ? AND digest = ?",
                                      {NameOf(kind), digest}));
  return found != 0;
}

absl::StatusOr<std::optional<std::string>> Store::ReadPart(FileKind kind, const std::string& digest,
                                                           int position) {
  absl::MutexLock lock(mu_);
  std::optional<std::string> part;
  RETURN_IF_ERROR(
      database_->Query("SELECT part FROM files JOIN file_parts ON file = number "
                       "WHERE kind = ? AND digest = ? AND position = ?",
                       {NameOf(kind), digest, position}, [&](const Database::Row& row) {
                         part = row.Bytes(0);
                         return false;
                       }));
  if (part || position > 0) return part;
  return absl::NotFoundError(absl::StrCat("the store has no ", NameOf(kind), " ", digest));
}

absl::Status Store::PutCatalog(const v1::PackedCatalog& catalog) {
  ASSIGN_OR_RETURN(const int64_t file, BeginFile(FileKind::kCatalog));
  for (int position = 0; position < catalog.parts_size(); ++position) {
    if (absl::Status added = AddPart(file, position, catalog.parts(position)); !added.ok()) {
      DropFile(file).IgnoreError();  // Or else pruning does.
      return added;
    }
  }
  return SealFile(file, catalog.digest());
}

absl::StatusOr<const v1::CatalogPart*> Store::ReadCatalog(const std::string& digest,
                                                          google::protobuf::Arena& arena) {
  auto* whole = google::protobuf::Arena::Create<v1::CatalogPart>(&arena);
  for (int position = 0;; ++position) {
    ASSIGN_OR_RETURN(const auto bytes, ReadPart(FileKind::kCatalog, digest, position));
    if (!bytes) return whole;
    RETURN_IF_ERROR(ParseStored(*bytes, *whole));
  }
}

}  // namespace torchcts
