// Calls from text, and outcomes that a test may spoil.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <functional>
#include <nlohmann/json.hpp>
#include <string>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/calls/decode.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/judge/outcomes.h"

namespace torchcts {

// `args` is the JSON of an authored call's arguments.
inline Trial TrialOf(const std::string& overload, const std::string& args,
                     Dtype dtype = Dtype::Float) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  return {DecodeCall({{"op", "aten::" + overload}, {"args", Json::parse(args)}}, dtype).value()};
}

using Spoil = std::function<void(std::vector<Output>&)>;

// Judges CPU's own outcome, after `spoil` has had its way with it.
inline Assessment AssessSpoiled(const Trial& trial, const Spoil& spoil,
                                const Settings& settings = {}) {
  const Outcome reference = Execute(trial, {});
  EXPECT_FALSE(reference.error) << reference.error->message;
  Outcome actual = Execute(trial, {});
  spoil(actual.outputs);
  for (Output& output : actual.outputs) {
    if (output.values.defined()) output.values = Packed(output.values);
  }
  return Assess(trial, reference, actual, settings);
}

// The first finding's symptom, or "pass".
inline std::string SymptomOf(const Trial& trial, const Spoil& spoil,
                             const Settings& settings = {}) {
  const Assessment assessment = AssessSpoiled(trial, spoil, settings);
  return assessment.findings.empty() ? "pass" : assessment.findings.front().symptom;
}

}  // namespace torchcts
