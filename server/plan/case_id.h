// The parts of a case's id: "suite/operator/check/dtype".
#pragma once

#include <string_view>

namespace torchcts {

// An overload has it in CaseInfo.op, and lacks it in an id.
inline constexpr std::string_view kAtenPrefix = "aten::";

// "aten::add" of "aten::add.out".
inline std::string_view BaseName(std::string_view overload) {
  return overload.substr(0, overload.find('.'));
}

// "div.floor_rounding" of "opinfo/div.floor_rounding/forward/float32".
inline std::string_view OperatorPart(std::string_view id) {
  id.remove_prefix(id.find('/') + 1);
  return id.substr(0, id.find('/'));
}

inline std::string_view WithoutDtype(std::string_view id) { return id.substr(0, id.rfind('/')); }

}  // namespace torchcts
