// What is said before and after a run's cases.
#pragma once

#include <absl/time/time.h>

#include <span>
#include <string>

#include "cli/console.h"
#include "server/report/run_record.h"

namespace torchcts {

// "Testing cuda (H100) with PyTorch 2.12.1"
std::string DescribeDevice(const v1::DeviceInfo& device);

// "700 cases to run; 12 filtered, 3 skip-marked, 0 deselected"
std::string DescribePlan(const v1::PlanSummary& summary);

std::string ProbeTable(std::span<const v1::Probe> probes);

// The failures by kind, the trials, and what needs a second look.
void PrintFindings(const RunRecord& run, Console& console);

// The one line that counts every case.
void PrintTotals(const RunRecord& run, absl::Duration elapsed, bool succeeded, Console& console);

// Says why the run ended, where that needs saying. Returns its exit code.
int Conclude(const v1::RunEnd& end);

}  // namespace torchcts
