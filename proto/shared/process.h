// Child processes. As a rule each leads its own process group, so a terminal's Ctrl-C does not
// reach it. It starts with no signal blocked or ignored and no descriptor but those that it is
// given.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <csignal>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

struct ProcessOptions {
  // The program, then its arguments. A program without a "/" is looked up on PATH.
  std::vector<std::string> command;
  // Changes to our own environment. nullopt removes a variable.
  std::map<std::string, std::optional<std::string>> environment;
  // The child's descriptor -> ours, which stays ours. Of 0, 1 and 2, those not given are /dev/null.
  std::map<int, int> descriptors;
  // Empty: ours.
  std::string working_directory;
  // What the child gets when this process dies, however it dies. Any thread may spawn.
  int parent_death_signal = SIGKILL;
  // For a child that is expected to crash: it dumps no core, and is the first that the kernel
  // kills when memory runs out.
  bool expendable = false;
  // It stays in our process group, so that it can read the terminal.
  bool foreground = false;
};

struct ProcessExit {
  int signal = 0;  // 0 if it exited by itself.
  int code = 0;

  bool ok() const { return signal == 0 && code == 0; }
  // "exited with code 3", "was killed by SIGSEGV".
  std::string Describe() const;
};

// "SIGSEGV"; "signal 40" for one with no name.
std::string SignalName(int signal);

// Thread-safe.
class Process {
 public:
  // The error names the program.
  static absl::StatusOr<std::unique_ptr<Process>> Spawn(const ProcessOptions& options);
  // For a child that came to us through AdoptOrphans(), and leads its own group.
  static absl::StatusOr<std::unique_ptr<Process>> Adopt(int pid);

  // Kills the group, waits a few seconds, then lets go: a process stuck in a driver may never die.
  ~Process();

  int pid() const;
  // For poll(): readable once the process has ended.
  int exit_descriptor() const;
  // nullopt if it is still running after `limit`. Returns as soon as it ends.
  std::optional<ProcessExit> Wait(absl::Duration limit = absl::InfiniteDuration());
  // To the process alone.
  void Signal(int signal);
  // SIGKILL to the process and to whatever it spawned in its group.
  void KillGroup();

 private:
  struct State;
  static absl::StatusOr<std::unique_ptr<Process>> Watch(
      const std::function<absl::StatusOr<int>()>& launch);
  explicit Process(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

struct CaptureOptions {
  absl::Duration limit = absl::InfiniteDuration();
  // Of each stream. The end is kept.
  size_t max_bytes = size_t{64} << 20;
  // If set, gets each line of standard output as it comes, in place of Captured::out.
  std::function<void(std::string_view line)> on_line;
  // If set, it is asked several times a second, and true kills the child.
  std::function<bool()> cancelled;
};

struct Captured {
  ProcessExit exit;
  bool timed_out = false;
  // As the child wrote them: not always UTF-8.
  std::string out;
  std::string err;
};

// Runs a program to its end. An error means that it did not start.
absl::StatusOr<Captured> RunAndCapture(ProcessOptions options, const CaptureOptions& capture = {});

// After AdoptOrphans(): buries the adopted processes that have ended.
void ReapOrphans();

// Kills every child, and after AdoptOrphans() every descendant. For a process about to exit:
// Spawn() fails from here on.
void KillDescendants();

}  // namespace torchcts
