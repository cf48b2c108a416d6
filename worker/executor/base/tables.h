// The tables in contracts/ that the executor reads.
#pragma once

#include <cstdint>
#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace torchcts {

using Json = nlohmann::json;

inline constexpr std::string_view kScriptsFolder = "contracts/scripts";

// Call it once, before any table is read: the folder that holds contracts/ and worker/.
void SetShareDir(const std::filesystem::path& folder);
const std::filesystem::path& ShareDir();

// Throws, naming the file, if it cannot be read.
std::string ReadText(const std::filesystem::path& path);

// contracts/NAME.jsonc, read once. Throws, naming the file, if it is missing or malformed.
const Json& Table(std::string_view name);

// A digest of the contents of a folder's files with this extension.
uint64_t DigestOfFiles(const std::filesystem::path& folder, std::string_view extension);

}  // namespace torchcts
