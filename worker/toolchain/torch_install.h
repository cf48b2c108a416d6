// The PyTorch that an interpreter would import.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace torchcts {

struct TorchInstall {
  std::string python;
  // Holds libtorch_cpu and libc10.
  std::filesystem::path library_dir;

  std::filesystem::path library() const { return library_dir / "libtorch_cpu.so"; }
};

// Finds it without importing it, which takes seconds. Every error names its remedy.
absl::StatusOr<TorchInstall> LocateTorch(const std::string& python);

// Changes when PyTorch is rebuilt, but not when the same build is installed elsewhere.
absl::StatusOr<std::string> TorchDigest(const TorchInstall& torch);

// Of the Python files that define its samples.
std::string SamplesDigest(const TorchInstall& torch);

absl::StatusOr<std::filesystem::path> TorchIncludeDir(const TorchInstall& torch);

// Imports it and runs `statements`, with `arguments` in sys.argv[1:]. Returns the last line that
// they print. The error has Python's last words.
absl::StatusOr<std::string> RunWithTorch(const TorchInstall& torch, const std::string& statements,
                                         const std::vector<std::string>& arguments = {});

}  // namespace torchcts
