// Named manifests, tokens, and the workers that are held back.
#include <absl/strings/str_cat.h>

#include "server/store/rows.h"
#include "server/store/store.h"

namespace torchcts {
namespace {

using Row = Database::Row;

// From name, version, owner, created_at.
v1::StoredManifest ManifestOf(const Row& row) {
  v1::StoredManifest manifest;
  manifest.set_name(row.Bytes(0));
  manifest.set_version(static_cast<int>(row.Integer(1)));
  manifest.set_owner(row.Bytes(2));
  manifest.mutable_create_time()->set_seconds(row.Integer(3));
  return manifest;
}

}  // namespace

absl::Status Store::AddManifest(const std::string& name, const std::string& owner,
                                const std::string& json) {
  absl::MutexLock lock(mu_);
  return database_->Execute(R"(
      INSERT INTO manifests (name, version, owner, json)
      SELECT ?1, coalesce(latest, 0) + 1, ?2, ?3
      FROM (SELECT max(version) AS latest, json FROM manifests WHERE name = ?1)
      WHERE json IS NOT ?3)",
                            {name, owner, json});
}

absl::StatusOr<v1::StoredManifest> Store::GetManifest(const std::string& name, int version) {
  absl::MutexLock lock(mu_);
  std::optional<v1::StoredManifest> manifest;
  RETURN_IF_ERROR(
      database_->Query("SELECT name, version, owner, created_at, json FROM manifests "
                       "WHERE name = ? AND ? IN (0, version) ORDER BY version DESC",
                       {name, version}, [&](const Row& row) {
                         manifest.emplace(ManifestOf(row)).set_manifest_json(row.Bytes(4));
                         return false;
                       }));
  if (manifest) return *std::move(manifest);
  return absl::NotFoundError(absl::StrCat("there is no manifest \"", name,
                                          version == 0 ? "" : absl::StrCat("@", version),
                                          "\"; `torchcts manifests` lists them"));
}

absl::StatusOr<std::vector<v1::StoredManifest>> Store::ListManifests(const std::string& name) {
  absl::MutexLock lock(mu_);
  std::vector<v1::StoredManifest> manifests;
  RETURN_IF_ERROR(database_->Query(
      "SELECT name, max(version), owner, created_at FROM manifests WHERE ?1 IN ('', name) "
      "GROUP BY name, iif(?1 = '', 0, version) ORDER BY 1, 2",
      {name}, [&](const Row& row) {
        manifests.push_back(ManifestOf(row));
        return true;
      }));
  return manifests;
}

absl::Status Store::PutToken(const StoredToken& token) {
  absl::MutexLock lock(mu_);
  return database_->Execute(
      "INSERT INTO tokens (sha256, info) VALUES (?1, ?2) ON CONFLICT DO UPDATE SET info = ?2",
      {token.sha256, Blob{token.info.SerializeAsString()}});
}

absl::StatusOr<std::vector<StoredToken>> Store::Tokens() {
  absl::MutexLock lock(mu_);
  std::vector<StoredToken> tokens;
  absl::Status parsed;
  RETURN_IF_ERROR(
      database_->Query("SELECT sha256, info FROM tokens ORDER BY number", {}, [&](const Row& row) {
        tokens.push_back({.sha256 = std::string(row.Bytes(0))});
        parsed = ParseStored(row.Bytes(1), tokens.back().info);
        return parsed.ok();
      }));
  RETURN_IF_ERROR(parsed);
  return tokens;
}

absl::Status Store::SetHolds(std::span<const v1::WorkerInfo> holds) {
  absl::MutexLock lock(mu_);
  Database& database = *database_;
  return database.Transaction([&] {
    for (const v1::WorkerInfo& hold : holds) {
      RETURN_IF_ERROR(hold.state() == v1::WorkerInfo::STATE_UNSPECIFIED
                          ? database.Execute("DELETE FROM holds WHERE name = ?", {hold.name()})
                          : database.Execute("INSERT OR REPLACE INTO holds VALUES (?, ?)",
                                             {hold.name(), Blob{hold.SerializeAsString()}}));
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<std::vector<v1::WorkerInfo>> Store::Holds() {
  absl::MutexLock lock(mu_);
  return QueryMessages<v1::WorkerInfo>(*database_, "SELECT info FROM holds");
}

}  // namespace torchcts
