// Runs cases again in new executors, to learn what a failure needs to have run before it.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <span>

#include "worker/agent/executor_pool.h"

namespace torchcts {

// What a replay does when a case before the last kills its executor.
enum class EarlierDeath {
  kIsTheAnswer,
  // It goes on in a new executor, as a run does.
  kIsPassedOver,
};

// Runs `before`, then `last`, and returns the answer to that. The pool has no current executor
// before or after.
absl::StatusOr<Answer> Replay(ExecutorPool& pool, std::span<const RunCase> before,
                              const RunCase& last, absl::Duration limit,
                              EarlierDeath earlier_death = EarlierDeath::kIsTheAnswer);

using FailsAfter = absl::FunctionRef<absl::StatusOr<bool>(std::span<const RunCase>)>;

// For a failure that does not come alone: the shortest end of `history` that it still comes after,
// found by halving. Its first entry is to blame. Empty if the whole history is harmless.
absl::StatusOr<std::span<const RunCase>> FindHarmfulEnd(std::span<const RunCase> history,
                                                        FailsAfter fails_after);

}  // namespace torchcts
