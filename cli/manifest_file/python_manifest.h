#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

namespace torchcts {

// Runs a manifest.py in `python`, and returns its `manifest` as JSON. What it prints goes to
// stderr.
absl::StatusOr<std::string> EvaluatePythonManifest(const std::filesystem::path& path,
                                                   const std::filesystem::path& python);

}  // namespace torchcts
