#include "server/report/run_record.h"

#include <absl/strings/str_cat.h>

#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {

void RunRecord::AddPlanned(v1::PlannedCase planned) {
  const v1::PlannedCase& kept = plan_.emplace_back(std::move(planned));
  if (kept.disposition() == v1::PlannedCase::DISPOSITION_RUN) {
    awaited_[kept.info().id()] = &kept;
  } else if (kept.disposition() != v1::PlannedCase::DISPOSITION_DESELECTED) {
    scorecard_.Add(NotRunRecord(kept));
  }
}

absl::StatusOr<const v1::PlannedCase*> RunRecord::AddResult(const v1::CaseResult& result,
                                                            absl::Time now) {
  const auto awaited = awaited_.extract(result.id());
  if (awaited.empty()) {
    return absl::InternalError(absl::StrCat("the coordinator sent a result for ", result.id(),
                                            ", which is not in the plan or has one already"));
  }
  const v1::PlannedCase* planned = awaited.mapped();
  finished_.push_back({planned, now});
  results_.Append(result.SerializeAsString());
  const bool failed = IsFailure(StatusName(result.status()));
  scorecard_.Add(ResultRecord(
      *planned, result, failed ? RerunCommand(planned->info(), MainFailure(result).trial()) : ""));
  return planned;
}

std::vector<const v1::PlannedCase*> RunRecord::SetEnd(const v1::RunEnd& end) {
  facts_.end = end;
  std::vector<const v1::PlannedCase*> left;
  if (end.outcome() != v1::RunEnd::OUTCOME_BUDGET_SPENT) return left;
  for (v1::PlannedCase& planned : plan_) {
    if (awaited_.erase(planned.info().id()) == 0) continue;
    planned.set_disposition(v1::PlannedCase::DISPOSITION_FILTERED);
    planned.set_reason(kOverBudget);
    planned.set_detail("--budget was spent before its turn");
    scorecard_.Add(NotRunRecord(planned));
    left.push_back(&planned);
  }
  over_budget_ += std::ssize(left);
  return left;
}

absl::Status RunRecord::ForEachResult(ResultVisitor visit) const {
  auto finished = finished_.begin();
  v1::CaseResult result;
  bool intact = true;
  RETURN_IF_ERROR(results_.ForEach([&](std::string_view bytes) {
    intact = intact && result.ParseFromString(bytes);
    if (intact) visit(*finished->planned, result, finished->time);
    ++finished;
  }));
  return intact ? absl::OkStatus() : absl::DataLossError("the results' temporary file is damaged");
}

int64_t RunRecord::deselected() const {
  int64_t cases = 0;
  for (const v1::PlanCount& count : facts_.plan_summary.counts()) {
    if (count.disposition() == v1::PlannedCase::DISPOSITION_DESELECTED) cases += count.cases();
  }
  return cases;
}

bool RunRecord::finished() const {
  return facts_.end.outcome() == v1::RunEnd::OUTCOME_COMPLETED ||
         facts_.end.outcome() == v1::RunEnd::OUTCOME_BUDGET_SPENT ||
         facts_.end.outcome() == v1::RunEnd::OUTCOME_NOTHING_SELECTED;
}

std::string RunRecord::RerunCommand(const v1::CaseInfo& info, std::string_view trial) const {
  const std::string& asked = facts_.spec.device();
  const bool detected = asked.empty() || asked == "auto";
  std::vector<std::string> words = {"torchcts", "run", "--device",
                                    detected ? facts_.device.device_name() : asked};
  words.insert(words.end(), facts_.rerun_flags.begin(), facts_.rerun_flags.end());
  words.push_back(absl::StrCat(info.id(), trial.empty() ? "" : "#", trial));
  return ValidUtf8(ShellCommand(words));
}

}  // namespace torchcts
