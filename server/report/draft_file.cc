#include "server/report/draft_file.h"

#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <random>

#include "proto/shared/status.h"

namespace torchcts {
namespace {

absl::Status CannotWrite(const std::filesystem::path& path, int cause = errno) {
  return absl::ErrnoToStatus(cause != 0 ? cause : EIO,
                             absl::StrCat("cannot write ", path.string()));
}

}  // namespace

// A process id would not do for the name: containers that share a folder all have the same.
DraftFile::DraftFile(const std::filesystem::path& folder)
    : draft_(folder / absl::StrCat(".torchcts-", absl::Hex(std::random_device()()), ".tmp")),
      stream_(draft_, std::ios::binary) {
  if (!stream_) status_ = CannotWrite(folder);
}

DraftFile::~DraftFile() { unlink(draft_.c_str()); }

absl::Status DraftFile::Close(const std::filesystem::path& path) {
  if (stream_.is_open()) {
    stream_.close();
    if (!stream_) status_ = CannotWrite(path);
  }
  return status_;
}

absl::Status DraftFile::Replace(const std::filesystem::path& path) {
  RETURN_IF_ERROR(Close(path));
  return std::rename(draft_.c_str(), path.c_str()) == 0 ? absl::OkStatus() : CannotWrite(path);
}

absl::Status DraftFile::Create(const std::filesystem::path& path) {
  RETURN_IF_ERROR(Close(path));
  if (link(draft_.c_str(), path.c_str()) == 0) return absl::OkStatus();
  // Some file systems have no hard links, and so no way to do this in one step.
  if (errno == EEXIST || access(path.c_str(), F_OK) == 0) return CannotWrite(path, EEXIST);
  return Replace(path);
}

bool IsReplaceable(const std::filesystem::path& path) {
  std::error_code ignored;
  return !std::filesystem::exists(path, ignored) || std::filesystem::is_regular_file(path, ignored);
}

absl::Status EnsureWritableFolder(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) return CannotWrite(folder, error.value());
  DraftFile draft(folder);
  RETURN_IF_ERROR(draft.status());
  return draft.stream().put('\n').flush() ? absl::OkStatus() : CannotWrite(folder);
}

}  // namespace torchcts
