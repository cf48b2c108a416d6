// A baseline's verdict on a terminal.
#pragma once

#include <cstddef>
#include <filesystem>

#include "cli/console.h"
#include "server/report/run_record.h"

namespace torchcts {

// Up to `most` of each kind.
void PrintDifferences(const BaselineVerdict& verdict, size_t most, Console& console);

// For a run that has a verdict: what differs, and how to accept it. `result` is its file, or empty.
void PrintBaselineVerdict(const RunRecord& run, const std::filesystem::path& result, bool verbose,
                          Console& console);

}  // namespace torchcts
