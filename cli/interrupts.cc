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

struct Handlers {
  absl::Mutex mutex;
  std::function<void()> once;
  std::function<void(int)> relay;
  bool interrupted = false;
};

Handlers& TheHandlers() {
  static absl::NoDestructor<Handlers> handlers;
  return *handlers;
}

void SetOnce(std::function<void()> handler) {
  const absl::MutexLock lock(TheHandlers().mutex);
  TheHandlers().once = std::move(handler);
}

void Handle(int signal) {
  Handlers& handlers = TheHandlers();
  const absl::MutexLock lock(handlers.mutex);
  if (handlers.relay) return handlers.relay(signal);
  if (!handlers.once) _exit(kExitInterrupted);
  handlers.interrupted = true;
  // The handler may have to wait, and the second interrupt must not.
  std::thread(std::exchange(handlers.once, nullptr)).detach();
}

}  // namespace

void CatchInterrupts() {
  std::thread([signals = StopSignals()] {
    while (true) Handle(signals.Wait());
  }).detach();
}

void RelayInterrupts(std::function<void(int)> relay) {
  const absl::MutexLock lock(TheHandlers().mutex);
  TheHandlers().relay = std::move(relay);
}

bool WasInterrupted() {
  const absl::MutexLock lock(TheHandlers().mutex);
  return TheHandlers().interrupted;
}

InterruptHandler::InterruptHandler(std::function<void()> on_interrupt) {
  SetOnce(std::move(on_interrupt));
}

InterruptHandler::~InterruptHandler() { SetOnce(nullptr); }

}  // namespace torchcts
