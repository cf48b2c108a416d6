// Which axes of a call's arguments move together, as CPU tells it; and resizing them.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/base/rng.h"
#include "worker/executor/calls/call.h"

namespace torchcts {

// An axis of an operand, or one number of a size-like argument.
struct Slot {
  int operand = -1;
  int param = -1;
  int64_t position = 0;
};

struct AxisGroup {
  // After its first slot: "self.1", "size.0".
  std::string name;
  std::vector<Slot> slots;
  int64_t extent = 0;
  // A small extent that CPU accepts, above 1 if possible; and the least one.
  int64_t small = 0;
  int64_t least = 0;
  // It spans two axes of one operand, whose size grows with its square.
  bool square = false;
};
using Axes = std::vector<AxisGroup>;

// Whether an operator that checks nothing has a row that says how its axes move.
bool HasTabledAxes(const Rules& rules);

// Slots of equal extent are doubled in ever larger sets. The least set that CPU accepts is a group.
// Where CPU checks nothing it is not asked. A large call has no groups, unless `however_large`.
Axes FindAxes(const Call& call, bool however_large = false);

// Gives each group its extent, and refills what changed. False, with the call unchanged, if an
// operand would have more than `max_elements`.
bool Resize(Call& call, const Axes& axes, const std::vector<int64_t>& extents, int64_t max_elements,
            Rng& rng);

// Resizes one group, and shrinks the rest so that the call stays cheap.
bool Grow(Call& call, const Axes& axes, size_t group, int64_t extent, Rng& rng);

}  // namespace torchcts
