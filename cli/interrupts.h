// Ctrl-C, and SIGTERM and SIGHUP, which mean the same.
#pragma once

#include <functional>

namespace torchcts {

// From here on an interrupt ends the program at once, with exit code 2. Private processes follow
// by themselves. Call it before any thread starts.
void CatchInterrupts();

// From here on each interrupt goes to `relay`, by its signal's number, and none ends the program.
void RelayInterrupts(std::function<void(int)> relay);

// Whether an InterruptHandler has had one.
bool WasInterrupted();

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
