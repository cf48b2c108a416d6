// Tells one build of a backend from another, with no need to load it.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "worker/agent/backend.h"

namespace torchcts {

// Its library, and the .py and .so files of its module's top-level package. What those load from
// elsewhere, such as a driver, is not seen.
class BackendFiles {
 public:
  explicit BackendFiles(Backend backend) : backend_(std::move(backend)) {}

  // Equal for equal contents, wherever they lie. Empty if the backend names no files. It reads them
  // again only after one has changed.
  std::string Digest();

 private:
  const Backend backend_;
  std::vector<std::filesystem::path> places_;
  std::string stamp_;
  std::string digest_;
};

}  // namespace torchcts
