// The executor for a PyTorch: the built-in one, or one that is compiled on first use and kept.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>

#include "worker/toolchain/executor_build.h"
#include "worker/toolchain/torch_install.h"

namespace torchcts {

struct ExecutorLibrary {
  std::filesystem::path path;
  // Digests that name the corpus and the catalogs. Empty for the built-in executor.
  std::string torch_build;
  std::string own_build;
  // The file is there, and whole.
  bool ready = false;
};

// Builds nothing.
absl::StatusOr<ExecutorLibrary> FindExecutor(const TorchInstall& torch);

// Builds it if it is not ready. Safe for many processes at once: one builds, and the rest wait. A
// build that fails or is killed leaves nothing that a later one could trip over.
absl::StatusOr<ExecutorLibrary> EnsureExecutor(const TorchInstall& torch,
                                               const BuildListener& listener);

}  // namespace torchcts
