// The memory that a trial's tensors take, against the run's limits. What a kernel allocates for
// itself cannot be known beforehand, and is not counted.
#pragma once

#include <string>

#include "worker/executor/base/settings.h"
#include "worker/executor/calls/call.h"
#include "worker/executor/device/outcome.h"

namespace torchcts {

// The host has each tensor as it should be, and as it came back.
inline constexpr int kHostCopies = 2;

// In bytes.
struct Footprint {
  double largest_tensor = 0;
  double device = 0;
  double host = 0;

  // Of so many tensors of one size, each on the device.
  static Footprint Of(size_t bytes, size_t tensors) {
    const auto all = static_cast<double>(tensors * bytes);
    return {static_cast<double>(bytes), all, kHostCopies * all};
  }
};

// `reference` has the results. Until CPU has run, an empty one gives the inputs' share.
Footprint FootprintOf(const Call& call, const Outcome& reference);

// The need and the limit that it passes. Empty if it fits.
std::string Shortfall(const Footprint& footprint, const Settings& settings);

}  // namespace torchcts
