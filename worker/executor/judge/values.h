// Judges the values of one output. docs/judging.md gives the reason for each allowance.
#pragma once

#include <optional>
#include <string>

#include "worker/executor/base/settings.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"
#include "worker/executor/judge/opinions.h"

namespace torchcts {

struct Precision {
  std::optional<double> max_error;
  std::optional<double> max_ulps;
  std::optional<double> cosine;
  bool missed_golden = false;
  std::string warning;

  // Keeps the worse of each.
  void Merge(const Precision& other);
};

struct ValueVerdict {
  std::optional<Finding> finding;
  // It differs from CPU only where CPU differs from itself.
  bool undefined = false;
  Precision precision;
};

// `actual` has the shape and dtype of `expected`, which is output number `output` of the
// reference that `opinions` was made for.
ValueVerdict JudgeValues(const Trial& trial, const Output& expected, const at::Tensor& actual,
                         size_t output, Opinions& opinions, const Settings& settings);

}  // namespace torchcts
