// The user's crash rules, and --known-segfault-audit.
#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "cli/run_options.h"

namespace torchcts {

// The text of ./known_segfaults.json, checked. Empty if there is no such file.
absl::StatusOr<std::string> LoadCrashRules();

// Plans without running or writing anything, and prints the cases that each rule isolates. Returns
// run's exit code.
int AuditCrashRules(const RunOptions& options);

}  // namespace torchcts
