// Finds the operator behind a scenario's failure.
#pragma once

#include <optional>

#include "worker/executor/judge/judge.h"
#include "worker/executor/scenes/scene.h"

namespace torchcts {

// The calls that a play makes, on the setup's device or else on the CPU.
std::vector<Call> CallsOf(const Play& play, const Scene::Setup& setup, Progress& progress);

struct Divergence {
  Call call;
  Finding finding;
};

// Plays again on the device and notes each call, forward and backward, with the inputs that it had
// there. Then each is judged as a trial of its own, so that an earlier operator's rounding is no
// later one's fault. Returns the first that fails as `failure` did; a part comes before its whole.
std::optional<Divergence> FindDivergence(const Play& play, const Scene::Setup& setup,
                                         const Finding& failure, const Bench& bench);

}  // namespace torchcts
