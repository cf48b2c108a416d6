// What a run does with the user's own Python: custom tests and decoders.
#pragma once

#include <absl/status/status.h>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Of the files' paths and contents together. They travel in the submission's one message.
inline constexpr size_t kMaxCustomCodeBytes = size_t{2} << 20;

absl::Status CheckCustomCode(const v1::CustomCode& code);

// Collecting them takes Python, and in a lab a worker that allows it. So a run that plainly wants
// none of them does without.
bool WantsCustomTests(const v1::RunSpec& spec);

}  // namespace torchcts
