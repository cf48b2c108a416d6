// Turns a row's shape into calls, by contracts/path_shapes/runners.jsonc.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/shapes/fields.h"

namespace torchcts::shapes {

// cases/path_shape_inputs.cc makes each of these.
inline constexpr std::string_view kFills[] = {"uniform", "whole",    "distinct", "rising", "signs",
                                              "mask",    "dominant", "definite", "pivoted"};
inline constexpr std::string_view kLayouts[] = {
    "transposed", "permuted",      "stepped",       "gapped",      "offset",
    "expanded",   "expanded_last", "channels_last", "heads_inner", "conj"};

struct DtypeFacts {
  std::string group;
  int bytes = 0;
};
using Dtypes = std::map<std::string, DtypeFacts>;

struct Extent {
  double elements = 0;
  // Of an element; 0 for the tested dtype.
  int bytes = 0;
};

struct Call {
  // Its name within a sequence; empty if it is the row's only call.
  std::string step;
  // The name that skip_ops and a manifest's regexes know the operator by.
  std::string opinfo;
  std::string overload;
  // Its gradients have kernels of their own.
  bool backward = false;
  // By name. An object is a tensor, with "layouts" added for the row's.
  Json args;
  // Inputs and results; and what a plain implementation holds between them.
  std::vector<Extent> tensors;
  std::vector<Extent> workspace;
};

// In bytes.
struct Memory {
  double largest = 0;
  double tensors = 0;
  double workspace = 0;
};
Memory MemoryOf(const Call& call, int tested_bytes);

// `layout` is the row's, as in "self,mat2=transposed self=offset". Throws.
std::vector<Call> CallsOf(const Json& runners, const std::string& runner, const Json& shape,
                          const std::string& layout, const Dtypes& dtypes);

}  // namespace torchcts::shapes
