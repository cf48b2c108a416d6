#pragma once

#include <string>
#include <vector>

#include "torchcts/v1/case.pb.h"
#include "worker/agent/executor.h"

namespace torchcts {

// One case's result, put together from attempts in several executors.
class CaseTally {
 public:
  explicit CaseTally(std::string case_id) { rest_.set_id(std::move(case_id)); }

  // A trial that killed its executor.
  void Charge(v1::Failure failure);
  // A trial in which CPU's own reference did.
  void Excuse(const v1::Failure& failure);
  // An attempt that ended with a reply. Each runs the trials of the one before it again, less the
  // one that broke the device, so its counts replace the earlier ones. No failure is ever dropped.
  void AddAttempt(const Answer& answer);
  // Says that the trials left were not tried, which makes the case an ERROR.
  void GiveUp(const std::string& why);

  v1::CaseResult Total() const;

 private:
  v1::CaseResult rest_;
  bool rest_was_cut_ = false;
  v1::Status worst_ = v1::STATUS_UNSPECIFIED;
  std::vector<v1::Failure> deaths_;
  std::vector<v1::Failure> failures_;
  int breaks_ = 0;  // In attempts before the one in rest_.
  v1::LeftOut excused_;
  std::string gave_up_;
};

// Cuts a backend's text down, so that no result is too large to send.
void BoundResult(v1::CaseResult& result);

}  // namespace torchcts
