// Ctrl-C, and SIGTERM and SIGHUP, which mean the same.
#pragma once

#include <functional>

namespace torchcts {

// From here on an interrupt ends the program at once, with exit code 2. Private processes follow
// by themselves. Call it before any thread starts.
void CatchInterrupts();

// While one exists, the first interrupt calls `on_interrupt` instead, on another thread.
// One at a time.
class InterruptHandler {
 public:
  explicit InterruptHandler(std::function<void()> on_interrupt);
  InterruptHandler(const InterruptHandler&) = delete;
  InterruptHandler& operator=(const InterruptHandler&) = delete;
  ~InterruptHandler();
};

}  // namespace torchcts
