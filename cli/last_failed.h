#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string_view>

#include "cli/console.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Narrows `selection` to the cases that failed when they last ran on `device`, which may be "auto".
// OutOfRange if that leaves no case.
absl::Status SelectLastFailures(const std::filesystem::path& results_dir, std::string_view device,
                                Console& console, v1::Selection& selection);

// Has the run begin with the failures of the last one on `device`, if there is one.
void PutFailuresFirst(const std::filesystem::path& results_dir, std::string_view device,
                      Console& console, v1::RunSpec& spec);

}  // namespace torchcts
