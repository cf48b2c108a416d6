// Plays a script in a scene.
#pragma once

#include "worker/executor/base/tables.h"
#include "worker/executor/scenes/scene.h"
#include "worker/executor/scenes/script_syntax.h"

namespace torchcts {

struct Staging {
  // An object with the text of each named value, which is made when a script first names it.
  const Json* values = nullptr;
  // Set: this out= overload is called in the subject's place.
  std::string twin;
  // An out-of-tree backend is asked only for those routed overloads that it has registered.
  bool optional_kernels = false;
};

// Shows the last statement's value. On the CPU's side, a routed overload is our reference.
void PlayScript(Scene& scene, const Script& script, const Staging& staging = {});

}  // namespace torchcts
