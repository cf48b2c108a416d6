// Records of what went wrong beside the backend's results: in probes, and in the CPU reference.
#pragma once

#include <absl/status/status.h>

#include <nlohmann/json.hpp>
#include <ostream>

#include "server/report/run_record.h"

namespace torchcts {

// A list, with an object for each probe that failed.
nlohmann::json ProbeFailures(const RunFacts& facts);

bool HasOracleFailures(const RunRecord& run);

// A line of JSON for each case and reason with trials that the CPU reference spoiled.
absl::Status WriteOracleFailures(const RunRecord& run, std::ostream& out);

}  // namespace torchcts
