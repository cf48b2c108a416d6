#pragma once

#include <absl/time/time.h>

#include <chrono>

namespace torchcts {

// For measuring limits: unlike absl::Now(), it does not jump when the system's clock is set or a
// laptop wakes. It tells no date.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

}  // namespace torchcts
