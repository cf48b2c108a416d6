#include "cli/interrupts.h"

#include <absl/base/no_destructor.h>
#include <absl/synchronization/mutex.h>
#include <unistd.h>

#include <thread>
#include <utility>

#include "cli/exit_code.h"
#include "proto/shared/stop_signals.h"

namespace torchcts {
namespace {

std::function<void()> Exchange(std::function<void()> replacement) {
  static absl::NoDestructor<absl::Mutex> mutex;
  static absl::NoDestructor<std::function<void()>> handler;
  const absl::MutexLock lock(*mutex);
  return std::exchange(*handler, std::move(replacement));
}

}  // namespace

void CatchInterrupts() {
  std::thread([signals = StopSignals()] {
    while (true) {
      signals.Wait();
      std::function<void()> handler = Exchange(nullptr);
      if (!handler) _exit(kExitInterrupted);
      // The handler may have to wait, and the second interrupt must not.
      std::thread(std::move(handler)).detach();
    }
  }).detach();
}

InterruptHandler::InterruptHandler(std::function<void()> on_interrupt) {
  Exchange(std::move(on_interrupt));
}

InterruptHandler::~InterruptHandler() { Exchange(nullptr); }

}  // namespace torchcts
