#pragma once

#include <string>
#include <string_view>

#include "worker/executor/base/settings.h"

namespace torchcts {

// A value meets a tier if |actual - expected| <= atol + rtol * |expected|.
struct Tolerance {
  struct Tier {
    double rtol = 0;
    double atol = 0;
    // The manifest set atol, so it does not shrink with the result's scale.
    bool literal = false;
  };
  std::string category;
  Tier golden;
  Tier usable;
};

// From contracts/tolerances.jsonc, and the manifest's overrides.
Tolerance ToleranceFor(std::string_view category, Dtype dtype, const Settings& settings);

}  // namespace torchcts
