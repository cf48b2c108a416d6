// Our values in the words that TorchCTS's result files use.
#pragma once

#include <absl/time/time.h>

#include <span>
#include <string>
#include <string_view>

#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The reason of a case whose turn did not come within --budget.
inline constexpr std::string_view kOverBudget = "over_budget";

// "PASS", "FAIL", "SKIP", and "ERROR" for anything else.
std::string_view StatusName(v1::Status status);
// Any status but PASS and SKIP, so that one we do not know never counts as good.
bool IsFailure(std::string_view status_name);
std::string_view ExecutionName(v1::Execution execution);
// "filtered", "skip_marked", "deselected" or "run".
std::string_view DispositionName(v1::PlannedCase::Disposition disposition);
// "completed", "stopped_early" and so on; "running" while there is none.
std::string OutcomeName(v1::RunEnd::Outcome outcome);

// "torch.float32"; empty for "any".
std::string TorchDtype(std::string_view dtype);
// "clean", "has_nan", "has_inf", or empty.
std::string_view InputCondition(const v1::CaseInfo& info);
std::string_view TestKind(const v1::CaseInfo& info);
std::string_view FailureStage(const v1::Failure& failure);

std::string_view LevelModeName(const v1::Selection& selection);
// "requested <= 2"
std::string LevelLabel(const v1::Selection& selection);

// The groups of not-run reasons, in report order.
std::span<const std::string_view> ReasonGroups();
std::string_view ReasonGroup(std::string_view reason);
// Whether TorchCTS, whose files do not say, collects a case with this reason and then skips it.
bool IsSkipMarkedReason(std::string_view reason);

// "2026-01-02T03:04:05.678901Z"
std::string Timestamp(absl::Time time);

inline constexpr char kLocalContractNotice[] =
    "This run rests on a locally collected contract, and not on a packaged one.";
inline std::string_view ContractSource(bool local) { return local ? "local" : "packaged"; }

}  // namespace torchcts
