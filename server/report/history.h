// The finished runs in a results directory.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "server/report/draft_file.h"
#include "server/report/scorecard.h"

namespace torchcts {

// Sorted by name. A folder that cannot be read has none.
std::vector<std::filesystem::path> FilesEndingIn(const std::filesystem::path& folder,
                                                 std::string_view suffix);

// The run that regressions are measured from.
struct Baseline {
  // Its file's name. Empty if there is none.
  std::string name;
  Outcomes outcomes;
  // Why a newer file was passed over. Empty if none was damaged.
  std::string problem;
};

// The `wanted` outcomes of the newest run that has results, of those whose file name sorts before
// `before` (empty: all).
Baseline LoadBaseline(const std::filesystem::path& history_folder,
                      absl::FunctionRef<bool(const std::string& id)> wanted,
                      std::string_view before = "");

std::string HistoryName(absl::Time time);

// Names the draft for `time`, or for the first later second that is free.
absl::StatusOr<std::filesystem::path> AddToHistory(DraftFile& draft,
                                                   const std::filesystem::path& history_folder,
                                                   absl::Time time);

// Every K_latest.json, the last written first.
std::vector<std::filesystem::path> LatestFiles(const std::filesystem::path& results_dir);

// The K_latest.json that was written last. NotFound says where it looked.
absl::StatusOr<std::filesystem::path> NewestLatestFile(const std::filesystem::path& results_dir);

// A hardware key as the start of a file's name: it may come from a server or from a file.
std::string FilePrefix(std::string_view hardware_key);

}  // namespace torchcts
