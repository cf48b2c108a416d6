#include "cli/progress.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>

#include "cli/console.h"
#include "server/report/vocabulary.h"

namespace torchcts {

void ProgressMeter::AddPlanned(const v1::PlannedCase& planned) {
  if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) return;
  ++cases_;
  cost_ += std::max(planned.info().cost(), 1);
}

void ProgressMeter::AddResult(const v1::CaseInfo& info, v1::Status status) {
  ++done_;
  passed_ += status == v1::STATUS_PASS ? 1 : 0;
  failed_ += IsFailure(StatusName(status)) ? 1 : 0;
  done_cost_ += std::max(info.cost(), 1);
}

std::string ProgressMeter::Describe(absl::Time now, double& share) const {
  if (now < started_ || cases_ == 0) return "";
  share = done_cost_ / cost_;
  std::string text =
      absl::StrFormat("%d/%d, %d passed, %d failed", done_, cases_, passed_, failed_);
  if (done_ > 0) {
    absl::StrAppend(&text, ", ", ShortDuration((now - started_) * (1 / share - 1)), " left");
  }
  return text;
}

}  // namespace torchcts
