#pragma once

#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <string>
#include <string_view>
#include <vector>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

// The entry that an executor would list for this id. The only variant is ".floor_rounding".
inline v1::CaseInfo MakeCase(std::string_view id) {
  const std::vector<std::string> parts = absl::StrSplit(id, '/');
  v1::CaseInfo info;
  info.set_id(id);
  info.set_suite(parts[0]);
  info.set_check(parts[2]);
  info.set_dtype(parts[3]);
  if (info.suite() == "generated") {
    info.set_op("aten::" + parts[1]);
    info.set_level(3);
  } else {
    info.set_op(absl::StripSuffix(parts[1], ".floor_rounding"));
    info.set_level(2);
  }
  if (info.suite() == "opinfo") info.set_contract_key(parts[1]);
  info.set_defines_contract(info.check() == "forward");
  return info;
}

}  // namespace torchcts
