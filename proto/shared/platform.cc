#include "proto/shared/platform.h"

#include <absl/strings/numbers.h>
#include <fcntl.h>
#include <malloc.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "proto/shared/text.h"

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

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return ValidUtf8(name.data());
}

std::string CpuModel() {
  std::ifstream file("/proc/cpuinfo");
  for (std::string line; std::getline(file, line);) {
    const size_t colon = line.find(": ");
    if (line.starts_with("model name") && colon != std::string::npos) {
      return ValidUtf8(line.substr(colon + 2));
    }
  }
  return "";
}

void ReturnFreedMemory() { malloc_trim(0); }

uint64_t SystemMemoryBytes() {
  return static_cast<uint64_t>(sysconf(_SC_PHYS_PAGES)) * sysconf(_SC_PAGE_SIZE);
}

uint64_t UsableMemoryBytes() {
  std::string line;  // As "0::/system.slice/job".
  for (std::ifstream file("/proc/self/cgroup"); std::getline(file, line);) {
    if (line.starts_with("0::")) break;
  }
  uint64_t usable = SystemMemoryBytes();
  // Slurm and systemd set their limits on some group above ours.
  std::filesystem::path group = "/sys/fs/cgroup";
  for (const auto& part : std::filesystem::path(line.starts_with("0::") ? line.substr(3) : "/")) {
    group /= part.relative_path();
    uint64_t limit = 0;  // The file says "max" where there is none.
    std::ifstream(group / "memory.max") >> limit;
    if (limit > 0) usable = std::min(usable, limit);
  }
  return usable;
}

}  // namespace torchcts
