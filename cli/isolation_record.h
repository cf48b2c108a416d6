// What the client says and keeps of the cases that a run isolates.
#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <filesystem>
#include <string>

#include "cli/earlier_results.h"
#include "server/report/run_record.h"

namespace torchcts {

// A line that counts them. Empty if there are none.
std::string DescribeIsolation(const RunRecord& run);

// K_adaptive_isolation.json: what became of each earlier crash.
absl::Status WriteAdaptiveIsolation(const std::filesystem::path& results_dir, const RunRecord& run,
                                    const EarlierResults& earlier, absl::Time now);

}  // namespace torchcts
