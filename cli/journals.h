// Makes a recording of what the processes of a script have noted. cli/python/recorder/ writes
// their journals, as the calls are made, so that these outlast any end of the script.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <set>
#include <string>

namespace torchcts {

struct MergedJournals {
  std::string text;
  // Whether any process imported PyTorch.
  bool met_pytorch = false;
  int64_t calls = 0;
  int64_t entries = 0;
  std::set<std::string> operators;
  // By operator: why some of its calls are only counted.
  std::map<std::string, std::string> unreplayable;
};

absl::StatusOr<MergedJournals> MergeJournals(const std::filesystem::path& folder, int exit_code);

}  // namespace torchcts
