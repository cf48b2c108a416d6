#pragma once

#include <string>

#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

// Why PyTorch promises no one answer to a call that CPU accepted; empty if it does.
std::string WhyUndefined(const Trial& trial, const Outcome& reference);

// A pooling window that may hold only padding. CPU's backward writes out of bounds for one, so this
// is asked before the call is run.
bool HasEmptyWindows(const Call& call);

// A normalisation over one or two values, whose input's gradient is all rounding.
bool NormalisesToConstants(const Call& call);

}  // namespace torchcts
