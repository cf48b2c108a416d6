// Carries a call to its reference, and the results back. contracts/references.jsonc has the routes.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "worker/executor/calls/operator.h"

namespace torchcts {

struct Route {
  // As the table has it: "attention_backward".
  std::string reference;
  std::vector<std::string> flags;
  std::map<std::string, std::string> renames;
  std::vector<std::string> returns;

  // A backend may fill that return as it likes.
  bool IsFree(size_t place) const { return place >= returns.size() || returns[place][0] == '_'; }
};

// By "aten::NAME".
const std::map<std::string, Route>& AllRoutes();
// Null if CPU's own kernel is the reference.
const Route* FindRoute(const std::string& overload);

// What `op` would return for these CPU tensors. It writes the arguments that `op` would.
std::vector<c10::IValue> CallReference(const Operator& op, const Route& route,
                                       const std::vector<c10::IValue>& args);

}  // namespace torchcts
