#include "worker/agent/forker.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>

#include <array>
#include <cstdlib>
#include <cstring>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "worker/executor/progress_page.h"

namespace torchcts {
namespace {

constexpr int kTickMs = 50;

bool SendDescriptors(int socket, const ProcessOptions& command) {
  std::array<int, kForkedDescriptors.size()> given{};
  for (size_t i = 0; i < given.size(); ++i)
    given[i] = command.descriptors.at(kForkedDescriptors[i]);
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char space[CMSG_SPACE(sizeof given)] = {};
  msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
  cmsghdr* header = CMSG_FIRSTHDR(&message);
  header->cmsg_len = CMSG_LEN(sizeof given);
  header->cmsg_level = SOL_SOCKET;
  header->cmsg_type = SCM_RIGHTS;
  std::memcpy(CMSG_DATA(header), given.data(), sizeof given);
  return sendmsg(socket, &message, MSG_NOSIGNAL) == 1;
}

}  // namespace

void Forker::Preload(const ProcessOptions& command) {
  if (command.command == loaded_) return;
  Clear();
  loaded_ = command.command;
  const char* no_fork = std::getenv("TORCHCTS_NO_FORK");
  std::array<int, 2> ends{};
  if ((no_fork != nullptr && no_fork == std::string_view("1")) ||
      socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends.data()) != 0) {
    return;
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  // It holds the numbers that each fork will use, so that nothing else takes them.
  const Descriptor null(open("/dev/null", O_RDWR));
  ProcessOptions options = command;
  options.command.emplace_back(kForkFlag);
  options.descriptors = {{kForkSocketFd, theirs.get()}};
  for (const int number : kForkedDescriptors) options.descriptors[number] = null.get();
  AdoptOrphans();
  parent_ = Process::Spawn(options).value_or(nullptr);
}

absl::StatusOr<std::unique_ptr<Process>> Forker::Start(const ProcessOptions& command) {
  Preload(command);
  if (parent_ == nullptr) return Process::Spawn(command);
  const absl::StatusOr<int> pid = Fork(command);
  if (!pid.ok()) {
    Clear();
    return pid.status();
  }
  if (*pid > 0) return Process::Adopt(*pid);
  LogDebug("executors cannot be forked, so each loads PyTorch by itself");
  parent_.reset();
  return Process::Spawn(command);
}

void Forker::Clear() {
  loaded_.clear();
  parent_.reset();
  socket_.Close();
}

absl::StatusOr<int> Forker::Fork(const ProcessOptions& command) {
  if (!SendDescriptors(socket_.get(), command)) return 0;
  std::array<pollfd, 2> waits = {
      {{socket_.get(), POLLIN, 0}, {parent_->exit_descriptor(), POLLIN, 0}}};
  for (const absl::Time deadline = SteadyNow() + limit_;
       poll(waits.data(), waits.size(), kTickMs) <= 0 && SteadyNow() < deadline;) {
    if (cancelled_()) return absl::CancelledError("the task was revoked");
  }
  pid_t pid = 0;
  return recv(socket_.get(), &pid, sizeof pid, MSG_DONTWAIT) == sizeof pid ? pid : 0;
}

}  // namespace torchcts
