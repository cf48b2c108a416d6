// The time inside the operators under test: the floor beneath a run's own time.
#pragma once

#include <chrono>
#include <utility>

namespace torchcts {

// Counts its own life, unless it lies within another's. For the executor's main thread.
class OperatorTime {
 public:
  OperatorTime() {
    if (depth_++ == 0) began_ = Clock::now();
  }
  OperatorTime(const OperatorTime&) = delete;
  OperatorTime& operator=(const OperatorTime&) = delete;
  ~OperatorTime() {
    if (--depth_ == 0) total_ += Clock::now() - began_;
  }

  // Since the last call.
  static double TakeMilliseconds() {
    return std::chrono::duration<double, std::milli>(std::exchange(total_, {})).count();
  }

 private:
  using Clock = std::chrono::steady_clock;

  inline static int depth_ = 0;
  inline static Clock::duration total_{};
  Clock::time_point began_;
};

}  // namespace torchcts
