// Where the programs find each other and their data.
#pragma once

#include <filesystem>

namespace torchcts {

// The folder of the running program, links resolved.
std::filesystem::path BinDir();

// ../share/torchcts from there: contracts/, and the Python programs.
std::filesystem::path ShareDir();

// The interpreter of the PyTorch that the built-in executor was compiled against.
std::filesystem::path BuiltInPython();

}  // namespace torchcts
