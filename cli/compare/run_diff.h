// What changed from one run to another. Plain logic over values.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/compare/run_outcomes.h"
#include "server/plan/contract.h"

namespace torchcts {

struct RunDiff {
  enum Kind { kNewFailure, kChanged, kFixed, kVanished, kAppeared, kByPyTorch, kKinds };
  struct Change {
    std::string id;
    // "passed -> wrong_value in 2 trials"
    std::string text;
    // It fails in the second run.
    bool fails = false;
  };
  // Cases, and how many of them fail in the second run.
  struct Count {
    int64_t cases = 0;
    int64_t failing = 0;
  };

  // In each, those that fail come first, and then by id.
  std::array<std::vector<Change>, kKinds> changes;
  // These ran alike in both.
  Count same;
  // These ran in one, and the other did not select them whole.
  Count not_compared;
};

// The contracts are those of the runs' PyTorch versions. Either may be null.
RunDiff DiffRuns(RunOutcomes& before, RunOutcomes& after, const Contract* contract_before,
                 const Contract* contract_after);

}  // namespace torchcts
