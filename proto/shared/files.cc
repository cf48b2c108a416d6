#include "proto/shared/files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <fstream>

namespace torchcts {

absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, uint64_t max_bytes) {
  const std::string what = absl::StrCat("cannot read ", path.string());
  std::error_code error;
  const uint64_t size = std::filesystem::file_size(path, error);
  if (error) return absl::ErrnoToStatus(error.value(), what);
  if (size > max_bytes) {
    return absl::InvalidArgumentError(
        absl::StrFormat("%s: it has %d bytes, and the limit is %d", what, size, max_bytes));
  }
  std::string bytes(size, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), static_cast<std::streamsize>(size))) {
    return absl::ErrnoToStatus(errno != 0 ? errno : EIO, what);
  }
  return bytes;
}

absl::Status WriteFile(const std::filesystem::path& path, std::string_view bytes) {
  static std::atomic<int> counter = 0;
  const std::filesystem::path draft =
      path.parent_path() /
      absl::StrCat(".", path.filename().string(), ".", getpid(), ".", counter++, ".tmp");
  std::ofstream file(draft, std::ios::binary);
  file.write(bytes.data(), static_cast<std::streamsize>(bytes.size()));
  file.close();
  if (file && std::rename(draft.c_str(), path.c_str()) == 0) return absl::OkStatus();
  const int cause = errno != 0 ? errno : EIO;
  unlink(draft.c_str());
  return absl::ErrnoToStatus(cause, absl::StrCat("cannot write ", path.string()));
}

absl::Status SyncFile(const std::filesystem::path& path) {
  for (const std::filesystem::path& name : {path, path.parent_path() / "."}) {
    const Descriptor file(open(name.c_str(), O_RDONLY | O_CLOEXEC));
    if (fsync(file.get()) != 0) return absl::ErrnoToStatus(errno, "cannot sync " + name.string());
  }
  return absl::OkStatus();
}

absl::StatusOr<Descriptor> TryLock(const std::filesystem::path& path) {
  Descriptor lock(open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (lock.is_open() && flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno == EWOULDBLOCK) return absl::AlreadyExistsError(path.string() + " is locked");
  return absl::ErrnoToStatus(errno, "cannot lock " + path.string());
}

}  // namespace torchcts
