#pragma once

#include <absl/status/status.h>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Finds and checks each of the selection's recordings, and adds those that are files to the spec.
absl::Status AttachRecordings(v1::RunSpec& spec);

}  // namespace torchcts
