// `run --watch`.
#pragma once

#include "cli/run_options.h"

namespace torchcts {

// Runs the selection, and again after each change to the backend's files, until it is interrupted.
// Returns the exit code.
int WatchCases(const RunOptions& options);

}  // namespace torchcts
