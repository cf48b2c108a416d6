// Makes the corpus and the catalog of a dtype, where they are missing.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <string>

#include "proto/shared/paths.h"
#include "torchcts/v1/worker_service.pb.h"
#include "worker/agent/backend.h"
#include "worker/agent/catalog_cache.h"
#include "worker/agent/executor_pool.h"
#include "worker/agent/reporter.h"

namespace torchcts {

// Errors are the pool's, or Internal where the samples cannot be had.
class Samples {
 public:
  Samples(const Backend& backend, ExecutorPool& pool, std::function<bool()> cancelled)
      : backend_(backend), pool_(pool), cancelled_(std::move(cancelled)) {}

  // Verifies the corpus, recording it first if need be. Returns its digest.
  absl::StatusOr<std::string> EnsureCorpus(const std::string& dtype, bool force,
                                           Reporter& reporter);
  absl::StatusOr<v1::PackedCatalog> GetCatalog(const std::string& dtype,
                                               const std::string& corpus_digest);
  // Their files may have changed, so these catalogs are never cached.
  absl::StatusOr<v1::PackedCatalog> CollectCustomTests();
  absl::StatusOr<v1::PackedCatalog> ListRecordings();

 private:
  absl::StatusOr<v1::ExecutorReply> Ask(const v1::ExecutorRequest& request, std::string_view what);
  absl::StatusOr<v1::ExecutorReply::CorpusFile> CheckCorpus(const std::string& dtype);
  absl::Status Record(const std::string& dtype, bool force, Reporter& reporter);

  const Backend& backend_;
  ExecutorPool& pool_;
  std::function<bool()> cancelled_;
  CatalogCache cache_{CacheDir() / "catalogs"};
};

}  // namespace torchcts
