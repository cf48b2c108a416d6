// Gives a call's tensors more axes.
#pragma once

#include <optional>

#include "worker/executor/base/rng.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

// Whether the call is small enough for more axes, and they would not make it another operator.
bool CanRaiseRank(const Call& call);

// Puts new axes first, and shifts the dims to match; `dim` replaces the argument of that name.
// False if CPU accepts no such call.
bool RaiseRank(Trial& trial, int64_t rank, std::optional<int64_t> dim, Rng& rng);

// Makes this operand, and those that must match it, a batch of images. An elementwise call gets
// that many channels.
bool MakeImages(Trial& trial, int operand, int64_t channels, Rng& rng);

void SetDims(Call& call, const std::function<int64_t(int64_t)>& change);

}  // namespace torchcts
