// Finds out who is to blame for an executor's death, by running things again in new ones.
#pragma once

#include <absl/status/statusor.h>

#include <optional>
#include <span>

#include "worker/agent/executor_pool.h"

namespace torchcts {

struct Finding {
  // CPU died or wrote out of bounds, with no device call made: the backend is not charged.
  bool excused = false;
  // The case cannot get past this by skipping a trial.
  bool blocks_case = false;
  v1::Failure failure;
};

// A death as it is, charged to the trial that it came in.
v1::Failure DeathFailure(const Answer& death);

// An inquest's first step: the excused finding, if that trial does its harm with no device call.
absl::StatusOr<std::optional<Finding>> ExcuseDeath(ExecutorPool& pool, const RunCase& request,
                                                   const Answer& death);

// `death` is the answer that `request` got from an executor that had run `history`. Leaves the
// pool with no current executor.
absl::StatusOr<Finding> HoldInquest(ExecutorPool& pool, const RunCase& request, const Answer& death,
                                    std::span<const RunCase> history);

}  // namespace torchcts
