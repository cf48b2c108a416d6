// Reruns a run's suspects in new executors: alone, and after what ran before them.
// docs/triage.md has the steps.
#pragma once

#include "worker/agent/shard_runner.h"

namespace torchcts {

// As RunShard(), but each result has a TriageFinding. It is that of a rerun that failed, if any
// did.
absl::Status TriageShard(ExecutorPool& pool, const v1::TriageRequest& request,
                         const v1::Task::Shard& shard, const ShardListener& listener);

}  // namespace torchcts
