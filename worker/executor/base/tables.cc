#include "worker/executor/base/tables.h"

#include <fstream>
#include <map>
#include <nlohmann/json.hpp>
#include <sstream>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

std::filesystem::path share_dir;

}  // namespace

std::string ReadText(const std::filesystem::path& path) {
  std::ifstream file(path);
  if (!file)
    throw std::runtime_error(Cat("cannot read ", path.string(), "; install torchcts again"));
  std::ostringstream text;
  text << file.rdbuf();
  return text.str();
}

void SetShareDir(const std::filesystem::path& folder) { share_dir = folder; }
const std::filesystem::path& ShareDir() { return share_dir; }

const Json& Table(std::string_view name) {
  static std::map<std::string, Json, std::less<>> tables;
  if (const auto found = tables.find(name); found != tables.end()) return found->second;
  const std::filesystem::path path = share_dir / "contracts" / Cat(name, ".jsonc");
  try {
    return tables[std::string(name)] =
               Json::parse(ReadText(path), nullptr, true, /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    throw std::runtime_error(Cat(path.string(), ": ", error.what()));
  }
}

uint64_t DigestOfFiles(const std::filesystem::path& folder, std::string_view extension) {
  uint64_t digest = 0;  // A sum, since a folder lists its files in any order.
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (entry.path().extension() == extension) digest += Hash(ReadText(entry.path()));
  }
  return digest;
}

}  // namespace torchcts
