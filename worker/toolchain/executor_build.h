// Compiles the executor against one PyTorch, with nothing but a C++ compiler.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <string>

#include "worker/toolchain/torch_install.h"

namespace torchcts {

// Both may be unset, and are called from any thread, one call at a time.
struct BuildListener {
  // `total` is 0 while there is no measure of progress.
  std::function<void(const std::string& text, int done, int total)> on_progress;
  std::function<bool()> cancelled;
};

// Changes with the executor's source.
absl::StatusOr<std::string> ExecutorSourceDigest();

// A compiler that is newer than the libstdc++ which Python loads builds a library that is no use.
absl::Status CheckLoads(const TorchInstall& torch, const std::filesystem::path& library);

// Builds in `folder`, which is empty, and returns the library once the interpreter has loaded it.
absl::StatusOr<std::filesystem::path> BuildExecutor(const TorchInstall& torch,
                                                    const std::filesystem::path& folder,
                                                    const BuildListener& listener);

}  // namespace torchcts
