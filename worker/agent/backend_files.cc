#include "worker/agent/backend_files.h"

#include "proto/shared/digest.h"
#include "worker/toolchain/backend_places.h"

namespace torchcts {

std::string BackendFiles::Digest() {
  if (!stamp_.empty() && StampOf(CodeFilesIn(places_)) == stamp_) return digest_;
  places_.clear();
  if (!backend_.import.empty() || backend_.device != "cpu") {
    places_ = FindBackendPlaces(Interpreter(backend_), backend_.import);
  }
  if (!backend_.library.empty()) places_.emplace(places_.begin(), backend_.library);
  const std::vector<std::filesystem::path> files = CodeFilesIn(places_);
  stamp_ = StampOf(files);
  Hasher hasher;
  for (const std::filesystem::path& file : files) hasher.Add(Sha256OfFile(file).value_or(""));
  digest_ = files.empty() ? "" : hasher.Finish().substr(0, 16);
  return digest_;
}

}  // namespace torchcts
