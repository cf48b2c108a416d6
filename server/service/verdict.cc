#include "server/service/verdict.h"

#include <absl/strings/str_format.h>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

using v1::RunEnd;

constexpr int kNothingRanExitCode = 5;

// As pytest has them.
int ExitCode(RunEnd::Outcome outcome) {
  switch (outcome) {
    case RunEnd::OUTCOME_COMPLETED:
    case RunEnd::OUTCOME_BUDGET_SPENT:
      return 0;
    case RunEnd::OUTCOME_STOPPED_EARLY:
      return kFailedExitCode;
    case RunEnd::OUTCOME_CANCELLED:
    case RunEnd::OUTCOME_DEVICE_UNUSABLE:
      return 2;
    case RunEnd::OUTCOME_INVALID_REQUEST:
      return 4;
    case RunEnd::OUTCOME_NOTHING_SELECTED:
      return kNothingRanExitCode;
    default:
      return 3;
  }
}

const char* Contradiction(const v1::CaseResult& result) {
  if (IsFailure(result)) return nullptr;
  if (result.status() != v1::STATUS_PASS && result.status() != v1::STATUS_SKIP) {
    return "the executor gave this case no status";
  }
  if (result.failed_trials() > 0 || !result.failures().empty()) {
    return "the executor did not fail this case, though a trial failed";
  }
  if (result.status() == v1::STATUS_PASS && result.trials() <= 0) {
    return "the executor passed this case, though it compared nothing";
  }
  return nullptr;
}

void AddError(v1::CaseResult& result, std::string_view symptom, std::string_view error_type,
              std::string_view message) {
  result.set_status(v1::STATUS_ERROR);
  v1::Failure& failure = *result.add_failures();
  failure.set_symptom(symptom);
  failure.set_error_type(error_type);
  failure.set_message(message);
}

}  // namespace

bool IsFailure(const v1::CaseResult& result) {
  return result.status() == v1::STATUS_FAIL || result.status() == v1::STATUS_ERROR;
}

void Vet(v1::CaseResult& result) {
  if (const char* problem = Contradiction(result)) {
    AddError(result, "harness", "HarnessError", problem);
  }
}

v1::CaseResult LostWorkersResult(std::string_view case_id, int losses,
                                 std::string_view last_worker) {
  v1::CaseResult result;
  result.set_id(case_id);
  AddError(result, "worker_lost", "ProcessCrash",
           absl::StrFormat("%d workers stopped answering while running this case alone, the last "
                           "of them %s; see that machine's system log",
                           losses, last_worker));
  return result;
}

RunEnd MakeEnd(RunEnd::Outcome outcome, std::string_view message) {
  constexpr size_t kMaxMessageBytes = 64 << 10;
  RunEnd end;
  end.set_outcome(outcome);
  end.set_message(TextHead(message, kMaxMessageBytes));
  end.set_exit_code(ExitCode(outcome));
  return end;
}

std::optional<RunEnd> Conclude(const RunRequest& request, const RunLedger& ledger,
                               bool budget_spent) {
  if (ledger.to_run() == 0 && request.spec.mode() != v1::RunSpec::MODE_SHOW_SKIPS) {
    return MakeEnd(
        RunEnd::OUTCOME_NOTHING_SELECTED,
        "no case is left to run; `torchcts show-skips` with the same arguments says why");
  }
  RunEnd end = MakeEnd(RunEnd::OUTCOME_COMPLETED, "");
  if (!request.runs_cases()) return end;
  if (ledger.finished() < ledger.to_run()) {
    const int limit = request.spec.max_failures();
    if (limit > 0 && ledger.failed() >= limit) {
      return MakeEnd(
          RunEnd::OUTCOME_STOPPED_EARLY,
          absl::StrFormat("stopped after %d failed case%s", limit, limit == 1 ? "" : "s"));
    }
    if (!budget_spent) return std::nullopt;
    end =
        MakeEnd(RunEnd::OUTCOME_BUDGET_SPENT,
                absl::StrFormat("the budget of %s ran out after %d of %d cases",
                                absl::FormatDuration(absl::Seconds(request.spec.budget_seconds())),
                                ledger.finished(), ledger.to_run()));
  }
  if (ledger.failed() > 0) {
    end.set_exit_code(kFailedExitCode);
  } else if (ledger.passed() == 0) {
    end.set_exit_code(kNothingRanExitCode);
    if (end.message().empty()) end.set_message("every case was skipped, so nothing was compared");
  }
  return end;
}

}  // namespace torchcts
