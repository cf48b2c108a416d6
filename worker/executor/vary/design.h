// Chooses few trials in which each pair of conditions still meets: a seeded, greedy covering
// design.
#pragma once

#include <cstdint>
#include <vector>

#include "worker/executor/calls/call.h"

namespace torchcts {

// A call's options as conditions: its overload, ranks, and the kind of value of each argument.
std::vector<uint64_t> FeaturesOf(const Call& call);

// Axes of extent 0 or 1 leave a variation little to act on. At most 0.
int Roominess(const Call& call);

// Places in `candidates`, each a set of items: few, but together they hold every item. Those that
// add the most come first; among equals, the earlier.
std::vector<size_t> Cover(const std::vector<std::vector<uint64_t>>& candidates);

// At most `count` of the samples at `places` (0: all), in order. They differ in their options as
// far as that many can, and roomy ones are preferred to empty and 0-dim ones. With `fill` false,
// no more than it takes to have every option.
std::vector<size_t> ChooseSamples(const std::vector<Sample>& samples, std::vector<size_t> places,
                                  size_t count, bool fill);

}  // namespace torchcts
