#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "cli/session.h"

namespace torchcts {

// Tries the device, and returns the text of a template with its device, dtypes and capabilities
// set to what worked. What was not tried is not claimed.
absl::StatusOr<std::string> FillInWhatWorks(std::string template_text, ServiceOptions service);

}  // namespace torchcts
