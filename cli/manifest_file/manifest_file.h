// Finds the user's manifest and turns it into JSON, the only form that a coordinator sees.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

struct ManifestFile {
  // Not yet checked: see CheckManifest().
  std::string json;
  // Where it came from.
  std::filesystem::path path;
  // No manifest was found, so this is the minimal template.
  bool is_default = false;
  // What only this machine can tell, such as a missing folder in custom_test_dirs.
  std::vector<std::string> warnings;
};

struct ManifestSearch {
  // Empty: manifest.py, manifest.json or pyproject.toml in `folder`, else the minimal template.
  std::filesystem::path path;
  // Runs a manifest.py. A bare name is looked up on PATH. Empty: DefaultPython().
  std::filesystem::path python;
  // Empty: the working directory.
  std::filesystem::path folder;
};

// Errors name the file, and the line where there is one. What a manifest.py prints goes to stderr.
absl::StatusOr<ManifestFile> LoadManifestFile(const ManifestSearch& search);

inline constexpr std::string_view kTemplates[] = {"smoke", "minimal", "inference", "training",
                                                  "complete"};

// The manifest.py that `torchcts init` writes for a template.
std::filesystem::path TemplatePath(std::string_view name);

}  // namespace torchcts
