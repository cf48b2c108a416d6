// The same work in another order: legal for some calls, and the root of a fault in others.
#pragma once

#include <cstdint>
#include <optional>

#include "call.h"

namespace sim {

// Sums, means and matrix products.
bool AddsUp(const Operator& op);

// Adds up each tile in at least float32, then the tiles one by one in `accumulator`.
Outcome SumInTiles(const Call& call, c10::ScalarType accumulator, int64_t max_tiles);

// For a sort, top-k or extreme: of equal values the last comes first.
Outcome TiesFromTheEnd(const Call& call);

bool IsStable(const Call& call);

// The indices of a scatter and the values that they place, lined up along one axis of each.
struct ScatteredWrites {
  // Marks the values of `source` whose place a later one writes too.
  Tensor Overwritten() const;
  // The call, with these indices and values.
  Call Into(Call call) const;

  Tensor index;
  int64_t index_axis;
  Tensor source;
  int64_t source_axis;
};

// Nullopt where they do not line up: masks, several index tensors, one value for all.
std::optional<ScatteredWrites> FindWrites(const Call& call);

}  // namespace sim
