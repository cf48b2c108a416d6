// A run as a result file, with TorchCTS's fields and ours. docs/results.md describes them.
#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <nlohmann/json.hpp>
#include <string_view>

#include "server/report/json_writer.h"
#include "server/report/run_record.h"

namespace torchcts {

// `probe_artifact` is the file of failed probes, or empty.
nlohmann::json ResultMetadata(const RunRecord& run, absl::Time now,
                              std::string_view probe_artifact);

absl::Status EmitResult(const RunRecord& run, const nlohmann::json& metadata, JsonSink& out);

}  // namespace torchcts
