#include "server/report/history.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <functional>
#include <vector>

#include "server/report/result_reader.h"

namespace torchcts {

namespace fs = std::filesystem;

std::vector<fs::path> FilesEndingIn(const fs::path& folder, std::string_view suffix) {
  std::vector<fs::path> files;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (entry->path().native().ends_with(suffix)) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

Baseline LoadBaseline(const fs::path& history_folder,
                      absl::FunctionRef<bool(const std::string& id)> wanted,
                      std::string_view before) {
  constexpr int kMaxTries = 5;
  std::vector<fs::path> files = FilesEndingIn(history_folder, "Z.json");
  std::erase_if(files, [&](const fs::path& file) {
    return !before.empty() && file.filename().native() >= before;
  });
  Baseline baseline;
  for (int tries = 0; tries < kMaxTries && !files.empty(); ++tries, files.pop_back()) {
    Outcomes outcomes;
    bool has_results = false;
    RecordHandlers handlers;
    handlers.wanted = [&](const std::string& id) {
      has_results = true;
      return wanted(id);
    };
    handlers.result = [&](const std::string& id, const nlohmann::json& fields) {
      AddOutcome(ResultRecord(id, fields), outcomes);
    };
    const absl::StatusOr<ResultFile> file = ReadResultFile(files.back(), handlers);
    if (!file.ok()) {
      baseline.problem = file.status().message();
    } else if (has_results) {
      baseline.name = files.back().filename();
      baseline.outcomes = std::move(outcomes);
      break;
    }
  }
  return baseline;
}

std::string HistoryName(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H-%M-%SZ.json", time, absl::UTCTimeZone());
}

absl::StatusOr<fs::path> AddToHistory(DraftFile& draft, const fs::path& history_folder,
                                      absl::Time time) {
  for (;; time += absl::Seconds(1)) {
    fs::path path = history_folder / HistoryName(time);
    absl::Status status = draft.Create(path);
    if (status.ok()) return path;
    if (!absl::IsAlreadyExists(status)) return status;
  }
}

std::vector<fs::path> LatestFiles(const fs::path& results_dir) {
  std::vector<fs::path> files = FilesEndingIn(results_dir, "_latest.json");
  std::ranges::stable_sort(files, std::greater(), [](const fs::path& file) {
    std::error_code ignored;
    return fs::last_write_time(file, ignored);
  });
  return files;
}

absl::StatusOr<fs::path> NewestLatestFile(const fs::path& results_dir) {
  const std::vector<fs::path> files = LatestFiles(results_dir);
  if (files.empty()) {
    return absl::NotFoundError(
        absl::StrCat("there is no *_latest.json in ", results_dir.string(),
                     "; run `torchcts run` first, or name a result with --from-file"));
  }
  return files.front();
}

std::string FilePrefix(std::string_view hardware_key) {
  constexpr size_t kMaxBytes = 180;
  std::string prefix(hardware_key.substr(0, kMaxBytes));
  std::ranges::replace_if(prefix, [](char c) { return !absl::ascii_isalnum(c) && c != '-'; }, '_');
  return prefix.empty() ? "unknown" : prefix;
}

}  // namespace torchcts
