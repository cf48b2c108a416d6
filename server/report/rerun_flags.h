#pragma once

#include <string>
#include <vector>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Those of RunFacts::rerun_flags that a spec tells by itself. It has no path for its `wheel`.
std::vector<std::string> RerunFlagsOf(const v1::RunSpec& spec, const std::string& wheel);

}  // namespace torchcts
