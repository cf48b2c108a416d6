// Holds a run to its known failures, and brings them up to date. Plain logic over values.
#pragma once

#include <absl/status/status.h>

#include <string_view>

#include "cli/compare/known_failures.h"
#include "cli/compare/run_outcomes.h"
#include "server/report/baseline_verdict.h"

namespace torchcts {

// Whether `entry` accounts for this failure. `partial`: only some trials ran.
bool Expects(const KnownFailure& entry, const Signature& seen, bool partial);

// InvalidArgument if the failures are another device's.
absl::Status CheckDevice(const KnownFailures& known, std::string_view file,
                         std::string_view device);

// All of the verdict but its file and exit code.
BaselineVerdict CompareWithKnown(const KnownFailures& known, RunOutcomes& run);

// Only a run that came to its end can do better than its own exit code.
int ExitCodeUnderBaseline(const BaselineVerdict& verdict, const v1::RunEnd& end);

// Makes `known` agree with each case that the run tells all of. An entry that goes takes its note
// along, and leaves its comments to the next.
void UpdateKnown(RunOutcomes& run, KnownFailures& known);

}  // namespace torchcts
