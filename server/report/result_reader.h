// Reads result files, ours and TorchCTS's, one record at a time.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>

namespace torchcts {

inline constexpr std::string_view kReferenceFormat = "torchcts_result_reference";

// Of what we add to TorchCTS's fields. A file with a higher one is refused.
inline constexpr int kResultFormatVersion = 1;

struct RecordHandlers {
  using Handler = std::function<void(const std::string& id, const nlohmann::json& record)>;
  // For the members of "results" and of "skips", with the compact form undone. Without `skip`, the
  // rest of the file may go unread, and so unchecked.
  Handler result;
  Handler skip;
  // If set, only the records that it wants are built, which is most of the cost.
  std::function<bool(const std::string& id)> wanted;
  // Stop at the end of the metadata, whatever follows it.
  bool metadata_only = false;
};

struct ResultFile {
  // Where the references led.
  std::filesystem::path path;
  nlohmann::json metadata;
};

// Opens the plain, compact and reference forms. The handlers may have been called before an error
// is found. An error names the file and what is wrong with it.
absl::StatusOr<ResultFile> ReadResultFile(const std::filesystem::path& path,
                                          const RecordHandlers& handlers);

}  // namespace torchcts
