// A variation is written once, and applies to every call that it fits. docs/variations.md lists
// them, and tells how to add one.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "worker/executor/base/rng.h"
#include "worker/executor/base/settings.h"
#include "worker/executor/device/trial.h"
#include "worker/executor/vary/axes.h"

namespace torchcts {

// One way to vary one call.
struct Change {
  // Part of the trial's name, so unique among the call's changes. No '/' or '#'.
  std::string name;
  // What the covering design lets meet each of the operator's options.
  std::string condition;
  // Makes the change; false if it turns out not to fit.
  std::function<bool(Trial&, Rng&)> apply;
  // What the design only has to reach once, on any call.
  std::string point = name;
  // A light design keeps only the essential changes.
  bool essential = true;
  // It may be run in other layouts as well.
  bool crossed = true;
};
using Changes = std::vector<Change>;

struct Surroundings {
  const Settings& settings;
  Dtype dtype;
  // Empty unless the variation needs them.
  const Axes& axes;
};

struct Variation {
  const char* name;
  // Lists the changes, without making any tensor. The calls that they refer to outlive them.
  void (*list)(const Call&, const Surroundings&, Changes&);
  // Whether it may have changes for a call whose axes and out= targets are not known yet.
  // Null: whether it lists any.
  bool (*fits)(const Call&, Dtype) = nullptr;
  bool needs_axes = false;
  // Its changes leave the results' shapes and dtypes as they are, or see to the targets themselves.
  bool keeps_targets = false;
  // Some of its trials are run in other layouts as well.
  bool crossed = true;
  // It keeps shapes and options consistent, so it suits operators that check nothing.
  bool safe = false;
  // It suits those of them too whose row says how their axes move.
  bool resizes = false;
};

// layout_variations.cc
extern const Variation kOffsets, kStrides, kExpansions, kChannelsLast, kLazyBits, kHugeStrides,
    kUpstreams, kChannelsLastUpstream, kDrawLayouts;
// Layouts that name no operand, for crossing with another variation's change.
Changes CrossedLayouts(const Call& call, const Settings& settings);

// shape_variations.cc
extern const Variation kEmpty, kTails, kHighRank, kLongAxes, kLargeAxes, kHugeAxes, kLists;

// argument_variations.cc
extern const Variation kDims, kOptions, kScalars, kPromotions, kCasts, kAliases, kTargets, kRepeats,
    kUnread;

// value_variations.cc
extern const Variation kNans, kInfinities, kSignedZeros, kSweeps, kLimits, kRanges, kTies,
    kAccumulations, kDuplicates;

// error_variations.cc
extern const Variation kPreconditions;

}  // namespace torchcts
