#pragma once

#include "cli/run_options.h"

namespace torchcts {

// Does what `torchcts run` does, and returns its exit code.
int RunCases(const RunOptions& options);

}  // namespace torchcts
