// What a result says of whether its case kills a process: the evidence for isolating it next time.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string_view>

#include "server/report/case_record.h"
#include "server/report/run_record.h"

namespace torchcts {

// The key of a result's metadata, and the fates that it gives.
inline constexpr char kEvidenceKey[] = "isolation_evidence";
inline constexpr std::string_view kCrashed = "crashed";
inline constexpr std::string_view kTimedOut = "timed_out";
// It died of what an earlier case did.
inline constexpr std::string_view kVictim = "victim";
inline constexpr std::string_view kSurvived = "survived";
// It did not run, or only some of its trials did.
inline constexpr std::string_view kUntried = "untried";

std::string_view FateOf(const CaseRecord& record);

// By id, the fate of each case that died, and of each that the run was told had died before. The
// next run reads this, and so need not read every record.
nlohmann::json IsolationEvidence(const RunRecord& run);

}  // namespace torchcts
