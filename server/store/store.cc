#include "server/store/store.h"

#include <absl/strings/str_cat.h>

#include "proto/shared/status.h"
#include "server/store/migrations.h"

namespace torchcts {
namespace {

using Row = Database::Row;

absl::Status Parse(std::string_view bytes, google::protobuf::Message& message) {
  if (message.ParseFromString(bytes)) return absl::OkStatus();
  return absl::DataLossError(absl::StrCat("the store holds a damaged ", message.GetTypeName(),
                                          "; restore it, or use another --data-dir"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> Store::Open(const std::filesystem::path& file,
                                                   Durability durability) {
  std::error_code error;
  const bool has_log = std::filesystem::exists(file.string() + "-wal", error);
  ASSIGN_OR_RETURN(std::unique_ptr<Database> database, Database::Open(file));
  // Exclusive, so that the log needs no shared memory, which some file systems lack.
  RETURN_IF_ERROR(database->Script("PRAGMA locking_mode = EXCLUSIVE; PRAGMA foreign_keys = ON"));
  if (absl::Status known = CheckFormat(*database, BuiltInMigrations()); !known.ok()) {
    if (has_log) database->KeepLogOnClose();
    return known;
  }
  RETURN_IF_ERROR(database->Script(durability == Durability::kPowerLoss
                                       ? "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"
                                       : "PRAGMA journal_mode = MEMORY; PRAGMA synchronous = OFF"));
  RETURN_IF_ERROR(Migrate(*database, BuiltInMigrations()));
  return std::unique_ptr<Store>(new Store(std::move(database)));
}

absl::Status Store::AddRun(const std::string& run_id, const std::string& request_id,
                           const v1::RunSpec& spec) {
  absl::MutexLock lock(mu_);
  return database_->Execute("INSERT INTO runs (id, request_id, spec) VALUES (?, ?, ?)",
                            {run_id, request_id, Blob{spec.SerializeAsString()}});
}

absl::StatusOr<std::optional<std::string>> Store::FindRequest(const std::string& request_id) {
  absl::MutexLock lock(mu_);
  std::optional<std::string> run_id;
  RETURN_IF_ERROR(database_->Query("SELECT id FROM runs WHERE request_id = ?", {request_id},
                                   [&](const Row& row) {
                                     run_id = row.Bytes(0);
                                     return false;
                                   }));
  return run_id;
}

absl::Status Store::CheckRun(const std::string& run_id) {
  absl::MutexLock lock(mu_);
  return RunNumber(run_id).status();
}

absl::StatusOr<std::vector<StoredRun>> Store::UnfinishedRuns() {
  absl::MutexLock lock(mu_);
  std::vector<StoredRun> runs;
  absl::Status parsed;
  RETURN_IF_ERROR(database_->Query(
      "SELECT id, spec, dtype, catalog_digest, corpus_digest "
      "FROM runs LEFT JOIN pins ON run = number WHERE ended_at IS NULL ORDER BY number",
      {}, [&](const Row& row) {
        if (runs.empty() || runs.back().id != row.Bytes(0)) {
          runs.push_back({.id = std::string(row.Bytes(0))});
          parsed = Parse(row.Bytes(1), runs.back().spec);
        }
        if (!row.Bytes(2).empty()) {
          auto& pin = runs.back().pins[std::string(row.Bytes(2))];
          pin.set_catalog_digest(row.Bytes(3));
          pin.set_corpus_digest(row.Bytes(4));
        }
        return parsed.ok();
      }));
  RETURN_IF_ERROR(parsed);
  return runs;
}

absl::Status Store::Append(const std::string& run_id, std::span<const NewEvent> events) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
  Database& database = *database_;
  return database.Transaction([&] {
    for (const auto& [event, attempt] : events) {
      RETURN_IF_ERROR(database.Execute(
          "INSERT INTO events (run, sequence, attempt, event) VALUES (?, ?, nullif(?, 0), ?)",
          {run, event.sequence(), static_cast<int64_t>(attempt), Blob{event.SerializeAsString()}}));
      if (event.has_end()) {
        RETURN_IF_ERROR(
            database.Execute("UPDATE runs SET ended_at = unixepoch() WHERE number = ?", {run}));
      }
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::WatchRunResponse>> Store::ReadEvents(const std::string& run_id,
                                                                    int64_t sequence) {
  constexpr size_t kPageBytes = 2 << 20;
  std::vector<std::string> page;
  {
    absl::MutexLock lock(mu_);
    ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
    size_t bytes = 0;
    RETURN_IF_ERROR(database_->Query(
        "SELECT event FROM events WHERE run = ? AND sequence > ? ORDER BY sequence",
        {run, sequence}, [&](const Row& row) {
          bytes += page.emplace_back(row.Bytes(0)).size();
          return bytes < kPageBytes;
        }));
  }
  std::vector<v1::WatchRunResponse> events;
  for (const std::string& bytes : page) RETURN_IF_ERROR(Parse(bytes, events.emplace_back()));
  return events;
}

absl::StatusOr<bool> Store::HasCatalog(const std::string& digest) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t found,
                   database_->Integer("SELECT 1 FROM catalog_parts WHERE digest = ?", {digest}));
  return found != 0;
}

absl::Status Store::PutCatalog(const v1::PackedCatalog& catalog) {
  absl::MutexLock lock(mu_);
  Database& database = *database_;
  return database.Transaction([&] {
    for (int position = 0; position < catalog.parts_size(); ++position) {
      RETURN_IF_ERROR(database.Execute(
          "INSERT OR IGNORE INTO catalog_parts (digest, position, part) VALUES (?, ?, ?)",
          {catalog.digest(), position, Blob{catalog.parts(position)}}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::CaseInfo>> Store::ReadCatalog(const std::string& digest) {
  std::vector<std::string> parts;
  {
    absl::MutexLock lock(mu_);
    RETURN_IF_ERROR(
        database_->Query("SELECT part FROM catalog_parts WHERE digest = ? ORDER BY position",
                         {digest}, [&](const Row& row) {
                           parts.emplace_back(row.Bytes(0));
                           return true;
                         }));
  }
  if (parts.empty()) return absl::NotFoundError(absl::StrCat("the store has no catalog ", digest));
  std::vector<v1::CaseInfo> cases;
  for (const std::string& bytes : parts) {
    v1::CatalogPart part;
    RETURN_IF_ERROR(Parse(bytes, part));
    cases.reserve(cases.size() + part.cases_size());
    std::ranges::move(*part.mutable_cases(), std::back_inserter(cases));
  }
  return cases;
}

absl::Status Store::Pin(const std::string& run_id, const std::string& dtype,
                        const v1::FinishTaskRequest::Prepared& catalog) {
  absl::MutexLock lock(mu_);
  ASSIGN_OR_RETURN(const int64_t run, RunNumber(run_id));
  return database_->Execute(
      "INSERT OR REPLACE INTO pins (run, dtype, catalog_digest, corpus_digest) VALUES (?, ?, ?, ?)",
      {run, dtype, catalog.catalog_digest(), catalog.corpus_digest()});
}

absl::StatusOr<int64_t> Store::RunNumber(const std::string& run_id) {
  ASSIGN_OR_RETURN(const int64_t number,
                   database_->Integer("SELECT number FROM runs WHERE id = ?", {run_id}));
  if (number == 0) return absl::NotFoundError(absl::StrCat("there is no run \"", run_id, "\""));
  return number;
}

}  // namespace torchcts
