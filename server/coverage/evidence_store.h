// A folder of results for vendors' own overloads, kept in a repository. docs/coverage.md has its
// format.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

namespace torchcts {

// One collection.
struct Evidence {
  // A line of sources.jsonl, less its source_id and backends.
  nlohmann::json source;
  // By backend, and then by overload: the "contract" of its record.
  std::map<std::string, std::map<std::string, nlohmann::json>> contracts;
};

// Whether a store must not hold this text: it has a path in it.
bool HasPath(std::string_view text);

// DataLoss lists what is wrong, by file and line. A folder that is absent or empty is a new store.
absl::Status CheckEvidenceStore(const std::filesystem::path& folder);

// Returns the source's id; or "" if the store has all this already, from a like source. Nothing is
// written unless the store is sound.
absl::StatusOr<std::string> AppendEvidence(const std::filesystem::path& folder, Evidence evidence);

}  // namespace torchcts
