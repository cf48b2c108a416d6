// How results are counted, and what a run ends with.
#pragma once

#include <optional>
#include <string_view>

#include "server/service/run.h"
#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

inline constexpr int kFailedExitCode = 1;

bool IsFailure(const v1::CaseResult& result);

// Makes an ERROR of a result that contradicts itself, such as a pass that compared nothing. The
// executor shares its memory with the backend, so its word is not enough.
void Vet(v1::CaseResult& result);

v1::CaseResult LostWorkersResult(std::string_view case_id, int losses,
                                 std::string_view last_worker);

// With the exit code that the outcome has when no case has failed.
v1::RunEnd MakeEnd(v1::RunEnd::Outcome outcome, std::string_view message);

// The end of a planned run, if it has come.
std::optional<v1::RunEnd> Conclude(const RunRequest& request, const RunLedger& ledger,
                                   bool budget_spent);

}  // namespace torchcts
