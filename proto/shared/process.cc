#include "proto/shared/process.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/synchronization/mutex.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// Asio would otherwise rebuild its reactor, and so allocate, between fork and exec.
#define BOOST_PROCESS_V2_DISABLE_NOTIFY_FORK
#include <boost/asio/io_context.hpp>
#include <boost/process/v2/process.hpp>
#include <filesystem>
#include <thread>

#include "proto/shared/descriptor.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

namespace bp = boost::process::v2;

constexpr absl::Duration kPatienceAfterKill = absl::Seconds(5);

// The children that a Process owns, which nobody else may reap.
struct Children {
  absl::Mutex mu;
  absl::flat_hash_set<int> owned ABSL_GUARDED_BY(mu);
  bool closed ABSL_GUARDED_BY(mu) = false;
};

Children& AllChildren() {
  static auto* children = new Children;
  return *children;
}

absl::StatusOr<std::string> FindProgram(const std::string& name) {
  if (name.find('/') != std::string::npos) return std::filesystem::absolute(name).string();
  const char* path = std::getenv("PATH");
  for (std::string_view folder : absl::StrSplit(path != nullptr ? path : "", ':')) {
    const std::filesystem::path file = std::filesystem::path(folder) / name;
    std::error_code error;
    if (std::filesystem::is_regular_file(file, error) && access(file.c_str(), X_OK) == 0) {
      return std::filesystem::absolute(file).string();
    }
  }
  return absl::NotFoundError(absl::StrCat("cannot start ", name, ": it is not on PATH"));
}

// A Boost.Process initializer. Whatever needs memory is made before the fork.
class ChildSetup {
 public:
  explicit ChildSetup(const ProcessOptions& options) : options_(options) {
    for (char** entry = environ; *entry != nullptr; ++entry) {
      const std::string_view text = *entry;
      if (!options.environment.contains(std::string(text.substr(0, text.find('='))))) {
        variables_.emplace_back(text);
      }
    }
    for (const auto& [name, value] : options.environment) {
      if (value) variables_.push_back(absl::StrCat(name, "=", *value));
    }
    for (const std::string& variable : variables_) pointers_.push_back(variable.c_str());
    pointers_.push_back(nullptr);

    const Descriptor null(open("/dev/null", O_RDWR));
    std::map<int, int> wanted = options.descriptors;
    for (int standard : {0, 1, 2}) wanted.emplace(standard, null.get());
    // Copied above every target, so that binding one cannot overwrite the source of another.
    const int above = wanted.rbegin()->first + 1;
    for (const auto& [target, source] : wanted) {
      bindings_.emplace_back(target, Descriptor(fcntl(source, F_DUPFD_CLOEXEC, above)));
    }
  }

  bp::error_code on_setup(bp::posix::default_launcher& launcher, const bp::filesystem::path&,
                          const char* const*&) {
    launcher.env = pointers_.data();
    for (const auto& [target, source] : bindings_) {
      if (target > STDERR_FILENO) launcher.fd_whitelist.push_back(target);
    }
    return {};
  }

  bp::error_code on_exec_setup(bp::posix::default_launcher&, const bp::filesystem::path&,
                               const char* const*&) const {
    if (!options_.foreground) setpgid(0, 0);
    for (int number = 1; number < NSIG; ++number) signal(number, SIG_DFL);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);
    SignalWhenParentDies(options_.parent_death_signal);
    if (getppid() != parent_) _exit(EXIT_FAILURE);
    if (options_.expendable) {
      const rlimit no_core = {0, 0};
      setrlimit(RLIMIT_CORE, &no_core);
      VolunteerForOomKiller();
    }
    bool ok = options_.working_directory.empty() || chdir(options_.working_directory.c_str()) == 0;
    for (const auto& [target, source] : bindings_) ok = ok && dup2(source.get(), target) >= 0;
    return ok ? bp::error_code() : bp::error_code(errno, boost::system::system_category());
  }

 private:
  const ProcessOptions& options_;
  const pid_t parent_ = getpid();
  std::vector<std::string> variables_;
  std::vector<const char*> pointers_;
  std::vector<std::pair<int, Descriptor>> bindings_;
};

absl::StatusOr<int> Launch(const ProcessOptions& options) {
  if (options.command.empty()) return absl::InvalidArgumentError("no program to start");
  ASSIGN_OR_RETURN(const std::string program, FindProgram(options.command[0]));
  const std::vector<std::string> arguments(options.command.begin() + 1, options.command.end());
  const std::string what = absl::StrCat("cannot start ", options.command[0]);
  Children& children = AllChildren();
  absl::MutexLock lock(children.mu);
  if (children.closed) return absl::CancelledError(absl::StrCat(what, ": shutting down"));
  try {
    boost::asio::io_context context;
    bp::error_code error;
    auto child = bp::posix::default_launcher()(context.get_executor(), error, program, arguments,
                                               ChildSetup(options));
    if (error) return absl::ErrnoToStatus(error.value(), what);
    const int pid = child.id();
    child.detach();  // Its destructor would kill, then block.
    children.owned.insert(pid);
    return pid;
  } catch (const boost::system::system_error& error) {
    return absl::ErrnoToStatus(error.code().value(), what);
  }
}

// Leaves the process unreaped, so that its id cannot be reused while we may still signal it.
ProcessExit AwaitExit(int pid) {
  siginfo_t info = {};
  while (waitid(P_PID, pid, &info, WEXITED | WNOWAIT) != 0) {
    if (errno != EINTR) return {.code = -1};
  }
  if (info.si_code == CLD_EXITED) return {.code = info.si_status};
  return {.signal = info.si_status};
}

}  // namespace

struct Process::State {
  absl::StatusOr<int> pid;
  ProcessExit exit;
  Pipe exit_pipe;
  absl::Notification launched;
  absl::Notification ended;

  ~State() {
    if (!pid.ok()) return;
    absl::MutexLock lock(AllChildren().mu);
    waitpid(*pid, nullptr, WNOHANG);
    AllChildren().owned.erase(*pid);
  }
};

std::string SignalName(int signal) {
  static constexpr std::pair<int, const char*> kNames[] = {
      {SIGHUP, "SIGHUP"},   {SIGINT, "SIGINT"},   {SIGQUIT, "SIGQUIT"}, {SIGILL, "SIGILL"},
      {SIGTRAP, "SIGTRAP"}, {SIGABRT, "SIGABRT"}, {SIGBUS, "SIGBUS"},   {SIGFPE, "SIGFPE"},
      {SIGKILL, "SIGKILL"}, {SIGUSR1, "SIGUSR1"}, {SIGSEGV, "SIGSEGV"}, {SIGUSR2, "SIGUSR2"},
      {SIGPIPE, "SIGPIPE"}, {SIGALRM, "SIGALRM"}, {SIGTERM, "SIGTERM"}, {SIGXCPU, "SIGXCPU"},
      {SIGXFSZ, "SIGXFSZ"}, {SIGSYS, "SIGSYS"}};
  for (const auto& [number, name] : kNames) {
    if (number == signal) return name;
  }
  return absl::StrCat("signal ", signal);
}

std::string ProcessExit::Describe() const {
  return signal != 0 ? absl::StrCat("was killed by ", SignalName(signal))
                     : absl::StrCat("exited with code ", code);
}

absl::StatusOr<std::unique_ptr<Process>> Process::Spawn(const ProcessOptions& options) {
  return Watch([&] { return Launch(options); });
}

absl::StatusOr<std::unique_ptr<Process>> Process::Adopt(int pid) {
  return Watch([pid]() -> absl::StatusOr<int> {
    absl::MutexLock lock(AllChildren().mu);
    if (AllChildren().closed) return absl::CancelledError("shutting down");
    AllChildren().owned.insert(pid);
    return pid;
  });
}

absl::StatusOr<std::unique_ptr<Process>> Process::Watch(
    const std::function<absl::StatusOr<int>()>& launch) {
  signal(SIGCHLD, SIG_DFL);  // If it came to us ignored, exit statuses would be thrown away.
  auto state = std::make_shared<State>();
  ASSIGN_OR_RETURN(state->exit_pipe, MakePipe());
  // The parent-death signal fires when the spawning thread ends, so that thread is the one that
  // waits for the child.
  std::thread([state, &launch] {
    state->pid = launch();
    state->launched.Notify();
    if (!state->pid.ok()) return;
    state->exit = AwaitExit(*state->pid);
    state->ended.Notify();
    state->exit_pipe.write.Close();
  }).detach();
  state->launched.WaitForNotification();
  RETURN_IF_ERROR(state->pid.status());
  return std::unique_ptr<Process>(new Process(std::move(state)));
}

Process::Process(std::shared_ptr<State> state) : state_(std::move(state)) {}

Process::~Process() {
  KillGroup();
  Wait(kPatienceAfterKill);
}

int Process::pid() const { return *state_->pid; }

int Process::exit_descriptor() const { return state_->exit_pipe.read.get(); }

std::optional<ProcessExit> Process::Wait(absl::Duration limit) {
  if (!state_->ended.WaitForNotificationWithTimeout(limit)) return std::nullopt;
  return state_->exit;
}

void Process::Signal(int signal) { kill(pid(), signal); }

void Process::KillGroup() {
  kill(-pid(), SIGKILL);
  kill(pid(), SIGKILL);  // It may have left its group.
}

void ReapOrphans() {
  Children& children = AllChildren();
  absl::MutexLock lock(children.mu);
  for (int pid : ChildProcesses()) {
    if (!children.owned.contains(pid)) waitpid(pid, nullptr, WNOHANG);
  }
}

void KillDescendants() {
  Children& children = AllChildren();
  absl::MutexLock lock(children.mu);
  children.closed = true;
  const absl::Time deadline = absl::Now() + kPatienceAfterKill;
  // A killed child's own children become ours, so go on until there is none.
  while (absl::Now() < deadline) {
    const std::vector<int> pids = ChildProcesses();
    if (pids.empty()) return;
    for (int pid : pids) {
      kill(-pid, SIGKILL);
      kill(pid, SIGKILL);
    }
    absl::SleepFor(absl::Milliseconds(1));
    for (int pid : pids) waitpid(pid, nullptr, WNOHANG);
  }
}

}  // namespace torchcts
