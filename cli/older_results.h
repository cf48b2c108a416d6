#pragma once

#include <cstddef>
#include <filesystem>
#include <vector>

namespace torchcts {

// Up to `most` files of the history that belongs to a *_latest.json, the newest first. `newest` is
// the one that it refers to, and is left out.
std::vector<std::filesystem::path> OlderResults(const std::filesystem::path& latest,
                                                const std::filesystem::path& newest, size_t most);

}  // namespace torchcts
