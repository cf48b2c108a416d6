#pragma once

#include <absl/status/status.h>

#include <functional>
#include <string>

#include "torchcts/v1/worker_service.pb.h"
#include "worker/agent/executor_pool.h"

namespace torchcts {

struct ShardListener {
  std::function<void(const std::string& case_id)> on_start;
  std::function<void(v1::CaseResult)> on_result;
  // Asked after each case. True leaves the rest of the shard with no result.
  std::function<bool()> should_yield = [] { return false; };
};

// Gives each case of the shard one result, in order, whatever its executors die of. The errors are
// the pool's; the cases that are left then have no result.
absl::Status RunShard(ExecutorPool& pool, const v1::Task::Shard& shard,
                      const ShardListener& listener);

}  // namespace torchcts
