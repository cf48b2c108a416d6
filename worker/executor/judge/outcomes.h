// Judges everything about one outcome against the reference's.
#pragma once

#include <optional>
#include <vector>

#include "worker/executor/base/settings.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"
#include "worker/executor/judge/values.h"

namespace torchcts {

struct Assessment {
  // Each output is judged by itself, so that one's wrong shape hides no other's wrong value.
  std::vector<Finding> findings;
  // Some values differ, but only where CPU differs from itself.
  bool undefined = false;
  Precision precision;
};

// Shape, dtype and device.
std::optional<Finding> JudgeForm(const Output& expected, const Output& actual);

// The first, with the messages of the next few.
Finding Summarise(const std::vector<Finding>& findings);

// `reference` did not raise.
Assessment Assess(const Trial& trial, const Outcome& reference, const Outcome& actual,
                  const Settings& settings);

}  // namespace torchcts
