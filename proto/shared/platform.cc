#include "proto/shared/platform.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <fstream>
#include <sstream>

namespace torchcts {

std::filesystem::path ProgramPath() { return std::filesystem::read_symlink("/proc/self/exe"); }

void SignalWhenParentDies(int signal) { prctl(PR_SET_PDEATHSIG, signal); }

void VolunteerForOomKiller() {
  const int file = open("/proc/self/oom_score_adj", O_WRONLY);
  if (file < 0) return;
  [[maybe_unused]] const ssize_t written = write(file, "1000", 4);
  close(file);
}

void AdoptOrphans() { prctl(PR_SET_CHILD_SUBREAPER, 1); }

std::vector<int> ChildProcesses() {
  // /proc/self/task/*/children would be quicker, but many kernels are built without it.
  std::vector<int> children;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc", error), end; !error && entry != end;
       entry.increment(error)) {
    int pid = 0;
    if (!absl::SimpleAtoi(entry->path().filename().string(), &pid)) continue;
    std::string line;  // "PID (NAME) STATE PARENT ...", where NAME may hold anything.
    std::ifstream file(entry->path() / "stat");
    std::getline(file, line, '\0');
    std::istringstream fields(line.substr(line.rfind(')') + 1));
    char state = 0;
    int parent = 0;
    if (fields >> state >> parent && parent == getpid()) children.push_back(pid);
  }
  return children;
}

int OpenAnonymousFile() { return memfd_create("torchcts", MFD_CLOEXEC); }

uint64_t SystemMemoryBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
}

uint64_t UsableMemoryBytes() {
  uint64_t limit = 0;  // The file says "max" where there is none.
  std::ifstream("/sys/fs/cgroup/memory.max") >> limit;
  return limit > 0 ? std::min(limit, SystemMemoryBytes()) : SystemMemoryBytes();
}

}  // namespace torchcts
