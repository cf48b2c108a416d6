// Catalogs on disk, since an executor takes far longer to list its cases than a file to be read.
#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <optional>
#include <string>

#include "torchcts/v1/executor.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

v1::PackedCatalog PackCatalog(const v1::ExecutorReply::Catalog& catalog);

// Safe for many workers at once.
class CatalogCache {
 public:
  struct Key {
    std::string executor_build;
    std::string dtype;
    std::string corpus_digest;
  };

  explicit CatalogCache(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // nullopt if it is missing or damaged.
  std::optional<v1::PackedCatalog> Load(const Key& key) const;
  // Also deletes the catalogs that were written more than a month ago.
  absl::Status Save(const Key& key, const v1::PackedCatalog& catalog) const;

 private:
  std::filesystem::path FileOf(const Key& key) const;

  std::filesystem::path folder_;
};

}  // namespace torchcts
