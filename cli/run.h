#pragma once

#include "cli/run_options.h"

namespace torchcts {

// Shows the run, and writes its artifacts. Returns the exit code.
int RunRequestToEnd(const RunOptions& options, const Request& request, absl::Time started,
                    Console& console);

// Does what `torchcts run` does, and returns its exit code.
int RunCases(const RunOptions& options);

}  // namespace torchcts
