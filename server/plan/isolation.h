// Which of a plan's cases get an executor to themselves. docs/isolation.md has the rules.
#pragma once

#include <absl/status/status.h>
#include <absl/time/civil_time.h>

#include <span>
#include <string>

#include "server/plan/crash_rules.h"
#include "server/plan/planner.h"

namespace torchcts {

// Each costs a new process, and all travel in one message.
inline constexpr int kMaxEarlierCrashes = 1000;
inline constexpr size_t kMaxEarlierCrashBytes = 1024;

// The spec's own rules. InvalidArgument if they are malformed, or its earlier crashes too many.
absl::StatusOr<std::vector<CrashRule>> CheckIsolationFields(const v1::RunSpec& spec);

// What keeps the rule from every case on this device, as in "it is for the backend mps". Empty if
// nothing does.
std::string WhyIdle(const CrashRule& rule, const v1::DeviceInfo& device);

// Whether the crash came on the same device, hardware and PyTorch.
bool IsOfDevice(const v1::EarlierCrash& crash, const v1::DeviceInfo& device);

// Sets the isolation of the cases that run, and adds notices about the rules. Which cases run
// stays as it is.
absl::Status PlanIsolation(const v1::RunSpec& spec, const v1::DeviceInfo& device,
                           std::span<const CrashRule> packaged, absl::CivilDay today, Plan& plan);

}  // namespace torchcts
