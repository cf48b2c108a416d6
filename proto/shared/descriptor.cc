#include "proto/shared/descriptor.h"

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <cerrno>

namespace torchcts {

void Descriptor::Close() {
  if (fd_ >= 0) close(std::exchange(fd_, -1));
}

absl::StatusOr<Pipe> MakePipe() {
  std::array<int, 2> ends{};
  if (pipe(ends.data()) != 0) return absl::ErrnoToStatus(errno, "cannot make a pipe");
  fcntl(ends[0], F_SETFL, O_NONBLOCK);
  return Pipe{.read = Descriptor(ends[0]), .write = Descriptor(ends[1])};
}

void ReadAvailable(Descriptor& from, std::string& into) {
  constexpr size_t kMaxBytes = 1 << 20;
  std::array<char, 65536> buffer;
  for (size_t total = 0; from.is_open() && total < kMaxBytes;) {
    const ssize_t count = read(from.get(), buffer.data(), buffer.size());
    if (count > 0) {
      into.append(buffer.data(), count);
      total += count;
    } else if (count < 0 && errno == EAGAIN) {
      return;
    } else if (count == 0 || errno != EINTR) {
      from.Close();
    }
  }
}

}  // namespace torchcts
