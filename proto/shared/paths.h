// Where the programs find each other and their data.
#pragma once

#include <filesystem>
#include <optional>

namespace torchcts {

// The folder of the running program, links resolved.
std::filesystem::path BinDir();

// ../share/torchcts from there: contracts/, the Python programs, and the executor's source.
std::filesystem::path ShareDir();

// TORCHCTS_CACHE_DIR, else torchcts/ in XDG_CACHE_HOME or ~/.cache.
std::filesystem::path CacheDir();

// In a build tree: the interpreter of the PyTorch that its own executor was compiled against.
// A package has no such executor.
std::optional<std::filesystem::path> BuiltInPython();

// The interpreter to use where none is named: that of the environment that our wheel is in, else
// the built-in one, else "python3".
std::filesystem::path DefaultPython();

}  // namespace torchcts
