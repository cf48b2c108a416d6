#include <poll.h>
#include <unistd.h>

#include <array>

#include "proto/shared/clock.h"
#include "proto/shared/descriptor.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

void KeepEnd(std::string& text, size_t max_bytes) {
  if (text.size() > max_bytes) text.erase(0, text.size() - max_bytes);
}

void HandOverLines(std::string& text, const std::function<void(std::string_view)>& on_line) {
  size_t start = 0;
  for (size_t end; (end = text.find('\n', start)) != std::string::npos; start = end + 1) {
    on_line(std::string_view(text).substr(start, end - start));
  }
  text.erase(0, start);
}

}  // namespace

absl::StatusOr<Captured> RunAndCapture(ProcessOptions options, const CaptureOptions& capture) {
  constexpr int kTickMs = 100;
  ASSIGN_OR_RETURN(Pipe out, MakePipe());
  ASSIGN_OR_RETURN(Pipe err, MakePipe());
  options.descriptors[STDOUT_FILENO] = out.write.get();
  options.descriptors[STDERR_FILENO] = err.write.get();
  ASSIGN_OR_RETURN(const std::unique_ptr<Process> process, Process::Spawn(options));
  out.write.Close();
  err.write.Close();

  Captured captured;
  const absl::Time deadline = SteadyNow() + capture.limit;
  while (true) {
    std::array<pollfd, 3> waits = {{{out.read.get(), POLLIN, 0},
                                    {err.read.get(), POLLIN, 0},
                                    {process->exit_descriptor(), POLLIN, 0}}};
    poll(waits.data(), waits.size(), kTickMs);
    // The exit ends the reading, not the pipes: a grandchild may hold those open for ever.
    const std::optional<ProcessExit> exit = process->Wait(absl::ZeroDuration());
    ReadAvailable(out.read, captured.out);
    ReadAvailable(err.read, captured.err);
    if (capture.on_line) HandOverLines(captured.out, capture.on_line);
    KeepEnd(captured.out, capture.max_bytes);
    KeepEnd(captured.err, capture.max_bytes);
    if (exit) {
      captured.exit = *exit;
      return captured;
    }
    captured.timed_out = SteadyNow() >= deadline;
    if (captured.timed_out || (capture.cancelled && capture.cancelled())) {
      captured.exit = {.signal = SIGKILL};
      return captured;
    }
  }
}

}  // namespace torchcts
