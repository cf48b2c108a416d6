#pragma once

#include <string>

#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

// Why PyTorch promises no one answer to a call that CPU accepted; empty if it does.
std::string WhyUndefined(const Trial& trial, const Outcome& reference);

}  // namespace torchcts
