// Serves a worker's Forker. progress_page.h has the protocol.
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>
#include <filesystem>

#include "worker/executor/entry.h"
#include "worker/executor/progress_page.h"

namespace torchcts {
namespace {

using GivenDescriptors = std::array<int, kForkedDescriptors.size()>;

// False once the worker is gone.
bool ReceiveDescriptors(GivenDescriptors& given) {
  char byte = 0;
  iovec data = {&byte, 1};
  alignas(cmsghdr) char space[CMSG_SPACE(sizeof given)];
  msghdr message = {
      .msg_iov = &data, .msg_iovlen = 1, .msg_control = space, .msg_controllen = sizeof space};
  if (TEMP_FAILURE_RETRY(recvmsg(kForkSocketFd, &message, 0)) != 1) return false;
  const cmsghdr* header = CMSG_FIRSTHDR(&message);
  if (header == nullptr || header->cmsg_len != CMSG_LEN(sizeof given)) return false;
  std::memcpy(given.data(), CMSG_DATA(header), sizeof given);
  return true;
}

// A fork has only the thread that called it, and none of the others' locks is ever freed.
bool HasOneThread() {
  std::error_code error;
  return std::distance(std::filesystem::directory_iterator("/proc/self/task", error), {}) == 1;
}

// Forks again and lets the parent exit, so that the worker adopts what is left. It can then wait
// for it and kill it like any child. Returns in that process alone.
void BecomeChildOf(pid_t worker) {
  const pid_t parent = getpid();
  if (const pid_t child = fork(); child != 0) _exit(child < 0 ? 1 : 0);
  while (getppid() == parent) usleep(100);
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const pid_t self = getppid() == worker ? getpid() : 0;
  if (send(kForkSocketFd, &self, sizeof self, MSG_NOSIGNAL) != sizeof self || self == 0) _exit(1);
}

}  // namespace
}  // namespace torchcts

void torchcts_executor_fork() {
  using torchcts::kForkedDescriptors;
  const pid_t worker = getppid();
  for (torchcts::GivenDescriptors given;
       torchcts::ReceiveDescriptors(given) && torchcts::HasOneThread();) {
    const pid_t child = fork();
    if (child == 0) {
      torchcts::BecomeChildOf(worker);
      close(torchcts::kForkSocketFd);
      for (size_t i = 0; i < given.size(); ++i) dup2(given[i], kForkedDescriptors[i]);
    }
    for (const int descriptor : given) close(descriptor);
    if (child == 0) return;
    int status = 0;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0 || status != 0) break;
  }
  _exit(1);
}
