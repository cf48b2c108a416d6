// SIGTERM, SIGINT and SIGHUP, taken by one thread that waits for them.
#pragma once

#include <csignal>

namespace torchcts {

class StopSignals {
 public:
  // Make it before any thread starts, so that all inherit the mask.
  StopSignals() {
    sigemptyset(&signals_);
    sigaddset(&signals_, SIGTERM);
    // Those that came ignored, as under nohup, stay so.
    for (int number : {SIGINT, SIGHUP}) {
      struct sigaction action = {};
      sigaction(number, nullptr, &action);
      if (action.sa_handler != SIG_IGN) sigaddset(&signals_, number);
    }
    pthread_sigmask(SIG_BLOCK, &signals_, nullptr);
    signal(SIGPIPE, SIG_IGN);
  }

  // Returns the signal's number.
  int Wait() const {
    int number = 0;
    sigwait(&signals_, &number);
    return number;
  }

 private:
  sigset_t signals_;
};

}  // namespace torchcts
