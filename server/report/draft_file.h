#pragma once

#include <absl/status/status.h>

#include <filesystem>
#include <fstream>
#include <ostream>

namespace torchcts {

// A file that is written piece by piece under a hidden name, and appears whole or not at all.
// Errors name the folder or the final path.
class DraftFile {
 public:
  explicit DraftFile(const std::filesystem::path& folder);
  DraftFile(const DraftFile&) = delete;
  DraftFile& operator=(const DraftFile&) = delete;
  ~DraftFile();

  // Whether the draft could be created.
  const absl::Status& status() const { return status_; }
  std::ostream& stream() { return stream_; }

  absl::Status Replace(const std::filesystem::path& path);
  // AlreadyExists leaves the draft ready for another name.
  absl::Status Create(const std::filesystem::path& path);

 private:
  absl::Status Close(const std::filesystem::path& path);

  std::filesystem::path draft_;
  std::ofstream stream_;
  absl::Status status_;
};

// Whether it is a plain file, or is not there. An output replaces its path by rename, which would
// do away with a device such as /dev/null.
bool IsReplaceable(const std::filesystem::path& path);

// Makes the folder if need be, and proves that a file can be written there.
absl::Status EnsureWritableFolder(const std::filesystem::path& folder);

}  // namespace torchcts
