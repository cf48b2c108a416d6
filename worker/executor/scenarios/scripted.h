// The scenarios of contracts/scripts/: one for each overload that a script has as its subject, and
// one for that overload's out= form.
#pragma once

#include <map>

#include "worker/executor/scenes/scenario.h"

namespace torchcts {

inline constexpr std::string_view kScriptedCheck = "scripted";
// For an overload that is compared with a reference of our own.
inline constexpr std::string_view kReferenceCheck = "reference";

// By overload. It has none that this PyTorch lacks.
const std::map<std::string, Scenario>& ScriptedScenarios();

}  // namespace torchcts
