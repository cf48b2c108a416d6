#include "proto/shared/paths.h"

#include <cstdlib>

#include "proto/shared/platform.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

fs::path PathFrom(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr ? value : "";
}

}  // namespace

fs::path BinDir() { return ProgramPath().parent_path(); }

fs::path ShareDir() { return BinDir().parent_path() / "share" / "torchcts"; }

fs::path CacheDir() {
  std::error_code ignored;
  if (const fs::path own = PathFrom("TORCHCTS_CACHE_DIR"); !own.empty()) {
    return fs::absolute(own, ignored);
  }
  const fs::path shared = PathFrom("XDG_CACHE_HOME");
  return fs::absolute((shared.empty() ? PathFrom("HOME") / ".cache" : shared) / "torchcts",
                      ignored);
}

std::optional<fs::path> BuiltInPython() {
  std::error_code error;
  const fs::path python = fs::read_symlink(ShareDir() / "python", error);
  return error ? std::nullopt : std::optional(python);
}

fs::path DefaultPython() {
  // Not made canonical: a virtual environment's interpreter is a link to its base's.
  if (std::error_code ignored; PathFrom("TORCHCTS_USE_PROJECT_VENV") == "1") {
    return fs::absolute(".venv/bin/python", ignored);
  }
  // The wheel's launcher sets it.
  if (fs::path own = PathFrom("TORCHCTS_OWN_PYTHON"); !own.empty()) return own;
  return BuiltInPython().value_or("python3");
}

}  // namespace torchcts
