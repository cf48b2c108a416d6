#include "worker/agent/catalog_cache.h"

#include <absl/strings/str_cat.h>

#include <fstream>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kExtension[] = ".catalog";

}  // namespace

v1::PackedCatalog PackCatalog(const v1::ExecutorReply::Catalog& catalog) {
  constexpr size_t kPartBytes = 1 << 20;
  v1::PackedCatalog packed;
  std::string* part = packed.add_parts();
  for (const v1::CaseInfo& info : catalog.cases()) {
    if (part->size() >= kPartBytes) part = packed.add_parts();
    // Serialized messages that are joined parse as one.
    v1::CatalogPart one;
    *one.add_cases() = info;
    *part += one.SerializeAsString();
  }
  packed.set_digest(Sha256OfParts(packed.parts()));
  return packed;
}

std::optional<v1::PackedCatalog> CatalogCache::Load(const Key& key) const {
  std::ifstream file(FileOf(key), std::ios::binary);
  v1::PackedCatalog catalog;
  if (!catalog.ParseFromIstream(&file) || catalog.digest() != Sha256OfParts(catalog.parts())) {
    return std::nullopt;
  }
  return catalog;
}

absl::Status CatalogCache::Save(const Key& key, const v1::PackedCatalog& catalog) const {
  const auto horizon = fs::file_time_type::clock::now() - std::chrono::days(30);
  std::error_code error;
  fs::create_directories(folder_, error);
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_, error)) {
    if (entry.path().extension() == kExtension && entry.last_write_time(error) < horizon) {
      fs::remove(entry.path(), error);
    }
  }
  return WriteFile(FileOf(key), catalog.SerializeAsString());
}

fs::path CatalogCache::FileOf(const Key& key) const {
  const std::string name = absl::StrCat(key.executor_build, " ", key.dtype, " ", key.corpus_digest);
  return folder_ / (Sha256(name) + kExtension);
}

}  // namespace torchcts
