// Scenarios for what exists only in Python. worker/python/torchcts_scenarios/bridge.py is the
// other side: it makes the calls, and what it shows is judged here.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "worker/executor/base/tables.h"
#include "worker/executor/scenes/scenario.h"

namespace torchcts {

struct PythonReply {
  Json value;
  // What the function handed over with `give`, still on their devices.
  std::vector<at::Tensor> given;
};

// Calls "module:function" with a scene like this one, and `arguments` by name. What it raises is
// thrown as a Finding, or as NotApplicable.
PythonReply PlayInPython(Scene& scene, const std::string& function,
                         const Json& arguments = Json::object());

// The rows of contracts/python_scenarios.jsonc.
void AddPythonScenarios(Scenarios& all);

}  // namespace torchcts
