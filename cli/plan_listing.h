#pragma once

#include "cli/run_options.h"

namespace torchcts {

// Plans without running or writing anything, and prints what would run (--collect-only) or what
// would not (--show-skips). Only the list goes to standard output. Returns run's exit code.
int ListPlan(const RunOptions& options);

}  // namespace torchcts
