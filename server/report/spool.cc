#include "server/report/spool.h"

#include <unistd.h>

#include <cerrno>

namespace torchcts {

void Spool::Append(std::string_view bytes) {
  sizes_.push_back(bytes.size());
  tail_ += bytes;
  if (tail_.size() <= memory_bytes_ || file_failed_) return;
  if (!file_) file_.reset(std::tmpfile());
  file_failed_ = !file_ || pwrite(fileno(file_.get()), tail_.data(), tail_.size(),
                                  static_cast<off_t>(file_bytes_)) != std::ssize(tail_);
  if (file_failed_) return;
  file_bytes_ += tail_.size();
  tail_.clear();
}

absl::Status Spool::ForEach(absl::FunctionRef<void(std::string_view)> visit) const {
  std::string bytes;
  size_t offset = 0;
  for (const size_t size : sizes_) {
    if (offset >= file_bytes_) {
      visit(std::string_view(tail_).substr(offset - file_bytes_, size));
    } else {
      bytes.resize(size);
      const ssize_t got =
          pread(fileno(file_.get()), bytes.data(), size, static_cast<off_t>(offset));
      if (got != std::ssize(bytes)) {
        return absl::ErrnoToStatus(got < 0 ? errno : EIO,
                                   "cannot read results back from their temporary file");
      }
      visit(bytes);
    }
    offset += size;
  }
  return absl::OkStatus();
}

}  // namespace torchcts
