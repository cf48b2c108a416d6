#pragma once

#include <string>
#include <vector>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Those of RunFacts::rerun_flags that a spec tells by itself.
std::vector<std::string> RerunFlagsOf(const v1::RunSpec& spec);

}  // namespace torchcts
