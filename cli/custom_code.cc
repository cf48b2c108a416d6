#include "cli/custom_code.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/names.h"
#include "server/plan/custom_code.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// As the manifest spells it, less what leads out of its folder. Ids are made of it, so they are
// the same on every machine.
fs::path NameOf(const fs::path& dir) {
  fs::path name;
  for (const fs::path& part : dir.lexically_normal().relative_path()) {
    if (part != ".." && part != "." && !part.empty()) name /= part;
  }
  return name;
}

// Gathers files by the paths that they will have on a worker.
class Parcel {
 public:
  // A file, or a folder with all that is in it. One that is not there adds nothing.
  absl::Status Add(const fs::path& source, const fs::path& name) {
    std::error_code error;
    if (fs::is_regular_file(source, error)) return AddFile(source, name);
    if (!fs::is_directory(source, error)) return absl::OkStatus();
    for (fs::recursive_directory_iterator entry(source, error), end; entry != end && !error;
         entry.increment(error)) {
      const std::string leaf = entry->path().filename();
      if (leaf.starts_with('.') || leaf == "__pycache__") {
        entry.disable_recursion_pending();
      } else if (std::error_code ignored; entry->is_regular_file(ignored)) {
        RETURN_IF_ERROR(AddFile(entry->path(), name / entry->path().lexically_relative(source)));
      }
    }
    if (!error) return absl::OkStatus();
    return absl::InvalidArgumentError(
        absl::StrCat("cannot read all of ", source.string(), ": ", error.message()));
  }

  void Fill(v1::CustomCode& code) const {
    for (const auto& [path, content] : files_) {
      v1::CustomCode::File& file = *code.add_files();
      file.set_path(ValidUtf8(path));
      file.set_content(content);
    }
  }

 private:
  absl::Status AddFile(const fs::path& source, const fs::path& name) {
    if (files_.contains(name)) return absl::OkStatus();
    std::error_code ignored;
    bytes_ += name.native().size() + fs::file_size(source, ignored);
    if (bytes_ > kMaxCustomCodeBytes) {
      return absl::InvalidArgumentError(absl::StrCat(
          "with ", source.string(), ", the custom tests and decoders pass the ",
          kMaxCustomCodeBytes >> 20, " MiB that travel to a lab; move large files out of there"));
    }
    ASSIGN_OR_RETURN(files_[name], ReadFile(source));
    return absl::OkStatus();
  }

  std::map<std::string, std::string> files_;
  size_t bytes_ = 0;
};

}  // namespace

absl::StatusOr<v1::CustomCode> FindCustomCode(const Manifest& manifest, const fs::path& folder,
                                              bool travels) {
  std::error_code error;
  const fs::path root = fs::absolute(folder.empty() ? "." : folder, error);
  v1::CustomCode code;
  if (!travels) code.set_folder(ValidUtf8(root.lexically_normal().string()));
  Parcel parcel;
  std::map<fs::path, fs::path> sources;
  for (const std::string& dir : manifest.custom_test_dirs) {
    if (!fs::is_directory(root / dir, error)) continue;  // The manifest's warnings name it.
    const fs::path name = NameOf(dir);
    if (const auto [first, is_new] = sources.emplace(name, root / dir); !is_new) {
      if (fs::equivalent(first->second, root / dir, error)) continue;
      return absl::InvalidArgumentError(
          absl::StrCat("custom_test_dirs: the tests of ", Quoted(dir),
                       " would have the ids of an earlier entry's; rename one of the folders"));
    }
    v1::CustomCode::TestDir& tests = *code.add_test_dirs();
    tests.set_name(name);
    tests.set_path(travels ? name.string() : dir);
    if (!travels) continue;
    RETURN_IF_ERROR(parcel.Add(root / dir, name));
    // Pytest reads these from each folder on the way down.
    fs::path above;
    for (const fs::path& part : name) {
      for (const char* file : {"conftest.py", "__init__.py"})
        RETURN_IF_ERROR(parcel.Add(root / above / file, above / file));
      above /= part;
    }
  }
  for (const auto& [format, decoder] : manifest.custom_container_decoders) {
    if (!travels) break;
    const std::string top = decoder.substr(0, decoder.find_first_of(".:"));
    // The backend's own package is the worker's, or comes as a wheel.
    if (top == manifest.backend_import.substr(0, manifest.backend_import.find('.'))) continue;
    for (const std::string& name : {top, top + ".py"})
      RETURN_IF_ERROR(parcel.Add(root / name, name));
  }
  parcel.Fill(code);
  return code;
}

}  // namespace torchcts
