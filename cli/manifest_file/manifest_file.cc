#include "cli/manifest_file/manifest_file.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include "cli/manifest_file/python_manifest.h"
#include "cli/manifest_file/toml_manifest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/manifest.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kManifestNames[] = {"manifest.py", "manifest.json", "pyproject.toml"};

absl::StatusOr<std::string> ReadAsJson(const fs::path& path, const fs::path& python) {
  ASSIGN_OR_RETURN(std::string text, ReadFile(path, kMaxManifestBytes));
  if (text.find('\0') != std::string::npos) {
    return absl::InvalidArgumentError(absl::StrCat(
        path.string(), ": it has NUL bytes, as a binary or UTF-16 file does; save it as UTF-8"));
  }
  const std::string extension = absl::AsciiStrToLower(path.extension().string());
  if (extension == ".toml") return ConvertTomlManifest(text, path.string());
  if (extension != ".json") {
    return EvaluatePythonManifest(path, python.empty() ? DefaultPython() : python);
  }
  // The text travels in a proto string, which must be UTF-8.
  if (ValidUtf8(text) != text) {
    return absl::InvalidArgumentError(absl::StrCat(path.string(), ": not UTF-8; save it as UTF-8"));
  }
  return text;
}

absl::StatusOr<ManifestFile> Load(const fs::path& path, const fs::path& python) {
  ManifestFile file{.path = path};
  ASSIGN_OR_RETURN(file.json, ReadAsJson(path, python));
  const ManifestCheck check = CheckManifest(file.json);
  for (const std::string& folder : check.manifest.custom_test_dirs) {
    std::error_code error;
    if (fs::is_directory(path.parent_path() / folder, error)) continue;
    file.warnings.push_back(absl::StrCat("custom_test_dirs: there is no folder ", Quoted(folder),
                                         "; a relative path starts from the manifest's folder"));
  }
  return file;
}

}  // namespace

absl::StatusOr<ManifestFile> LoadManifestFile(const ManifestSearch& search) {
  if (!search.path.empty()) return Load(search.path, search.python);
  for (const std::string_view name : kManifestNames) {
    const fs::path path = search.folder / name;
    // A broken link counts as there: to pass over it would run another manifest unnoticed.
    std::error_code error;
    if (!fs::exists(fs::symlink_status(path, error))) continue;
    absl::StatusOr<ManifestFile> file = Load(path, search.python);
    if (path.extension() != ".toml" || !absl::IsNotFound(file.status())) return file;
  }
  ASSIGN_OR_RETURN(ManifestFile file, Load(TemplatePath("minimal"), search.python));
  file.is_default = true;
  return file;
}

fs::path TemplatePath(std::string_view name) {
  return ShareDir() / "contracts" / "templates" / absl::StrCat(name, ".py");
}

}  // namespace torchcts
