#pragma once

#include <set>
#include <string>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// What of a case's failure is the same from run to run, as its messages and values are not.
struct Signature {
  std::set<std::string> symptoms;
  int failed_trials = 0;

  bool operator==(const Signature&) const = default;
};

// For a case that failed.
Signature SignatureOf(const v1::CaseResult& result);

// "crash and wrong_value in 3 trials"
std::string Describe(const Signature& signature);

}  // namespace torchcts
