// `--device all`: one worker for each accelerator, each a process of its own.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <vector>

#include "proto/shared/stop_signals.h"
#include "worker/agent/agent.h"

namespace torchcts {

// Starts this program again with `arguments` for each device, and replaces a worker that is killed.
// Returns the worst of their exit codes once all have ended; a stop signal is passed on to them.
absl::StatusOr<int> RunRig(const AgentOptions& options, const std::vector<std::string>& arguments,
                           const StopSignals& signals);

}  // namespace torchcts
