#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <string>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// How far a run's cases have come. The time left goes by their costs, since cases differ a
// thousandfold.
class ProgressMeter {
 public:
  void AddPlanned(const v1::PlannedCase& planned);
  void Start(absl::Time now) { started_ = now; }
  void AddResult(const v1::CaseInfo& info, v1::Status status);

  // "120/700, 118 passed, 2 failed, 12 s left". Empty before Start(), or with nothing to run.
  std::string Describe(absl::Time now, double& share) const;

 private:
  absl::Time started_ = absl::InfiniteFuture();
  int64_t cases_ = 0;
  int64_t done_ = 0;
  int64_t passed_ = 0;
  int64_t failed_ = 0;
  double cost_ = 0;
  double done_cost_ = 0;
};

}  // namespace torchcts
