// Where a backend's code lies, and whether it has changed, with no need to load it.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

namespace torchcts {

// The top-level package of `module`, which may be empty, and the libraries of the backends that
// come with PyTorch. Empty if the interpreter fails: so will the import, which says why.
std::vector<std::filesystem::path> FindBackendPlaces(const std::string& python,
                                                     const std::string& module);

// A place that is a file counts whatever its name. Of a folder, the .py and .so files count.
std::vector<std::filesystem::path> CodeFilesIn(std::span<const std::filesystem::path> places);

// It changes when one of the files is written or replaced.
std::string StampOf(std::span<const std::filesystem::path> files);

}  // namespace torchcts
