#include "cli/older_results.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "server/report/history.h"

namespace torchcts {

std::vector<std::filesystem::path> OlderResults(const std::filesystem::path& latest,
                                                const std::filesystem::path& newest, size_t most) {
  std::vector<std::filesystem::path> files = FilesEndingIn(
      absl::StrCat(absl::StripSuffix(latest.native(), "latest.json"), "history"), "Z.json");
  std::erase(files, newest);
  std::ranges::reverse(files);
  files.resize(std::min(files.size(), most));
  return files;
}

}  // namespace torchcts
