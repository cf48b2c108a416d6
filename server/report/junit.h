#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <ostream>

#include "server/report/run_record.h"

namespace torchcts {

// JUnit XML as pytest writes it: results and skip-marked cases, but not filtered ones. A run that
// was cut short gets an error of its own, or it would look like a clean one. Known
// failures stay failures; a baseline's verdict is one more test case.
absl::Status WriteJunit(const RunRecord& run, absl::Time now, std::ostream& out);

}  // namespace torchcts
