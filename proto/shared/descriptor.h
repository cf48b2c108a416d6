#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <utility>

namespace torchcts {

// Owns a file descriptor.
class Descriptor {
 public:
  Descriptor() = default;
  explicit Descriptor(int fd) : fd_(fd) {}
  Descriptor(Descriptor&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  Descriptor& operator=(Descriptor&& other) noexcept {
    std::swap(fd_, other.fd_);
    return *this;
  }
  ~Descriptor() { Close(); }

  // -1 once closed, which poll() ignores.
  int get() const { return fd_; }
  bool is_open() const { return fd_ >= 0; }
  void Close();

 private:
  int fd_ = -1;
};

struct Pipe {
  Descriptor read;  // Never blocks.
  Descriptor write;
};
absl::StatusOr<Pipe> MakePipe();

// Appends what a non-blocking descriptor has ready, up to about a megabyte, so that a child that
// prints without end cannot hold its reader. Closes the descriptor at the end of its input.
void ReadAvailable(Descriptor& from, std::string& into);

}  // namespace torchcts
