#pragma once

#include <cstdint>
#include <vector>

#include "worker/executor/calls/call.h"

namespace torchcts {

// One call under one variation, and what is asked of it.
struct Trial {
  enum Expect {
    kResult,        // What CPU gives.
    kGradients,     // What autograd gives on CPU.
    kError,         // It raises, as CPU does.
    kSeeding,       // A seed repeats, the next call differs, and a saved state restores.
    kGenerator,     // It draws from the generator that it is given, and from no other.
    kDistribution,  // Its numbers are distributed as CPU's are.
  };
  enum Derivative {
    kFirst,
    kSecond,       // Of the gradients, by the inputs and by the upstream gradients.
    kForwardMode,  // The outputs' tangents.
    kChecked,      // The slope along one direction, by autograd and by finite differences.
  };
  enum Upstream { kPlain, kExpanded, kTransposed, kStepped, kOffset, kChannelsLast };

  Call call;
  Expect expect = kResult;
  uint64_t seed = 0;

  // For kGradients: the operands to differentiate, and the layout of the upstream gradients.
  std::vector<int> differentiate;
  Upstream upstream = kPlain;
  Derivative derivative = kFirst;
  bool positive_upstream = false;
  // Run on the device first and not judged, to fill whatever it caches.
  std::vector<Call> before;
  // Where CPU gives NaN, any answer will do.
  bool ignore_nans = false;
  bool signed_zeros = false;
  // For a scenario, which has no operator's rules and no operands to tell these.
  std::string category;
  std::optional<Dtype> computed_in;
  // No CPU tensor may be larger.
  size_t max_bytes = size_t{48} << 20;
};

}  // namespace torchcts
