#pragma once

#include <string>
#include <string_view>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// A JSON object for assets/detail.js, of some kilobytes at most. What is empty is left out.
std::string FailureDetail(const v1::Failure& failure, std::string_view rerun);

}  // namespace torchcts
