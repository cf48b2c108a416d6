// The limits on a run that `torchcts triage` submits.
#pragma once

#include <absl/status/status.h>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// It travels with each task, beside the manifest and the custom code.
inline constexpr size_t kMaxTriageBytes = 512 << 10;
// For one suspect. Ten replays find the one to blame among them.
inline constexpr int kMaxEarlierCases = 1024;
inline constexpr int kMaxTriageRepeats = 100;

absl::Status CheckTriageRequest(const v1::TriageRequest& request);

}  // namespace torchcts
