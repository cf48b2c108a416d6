// The one boxed kernel behind every operator on sim.
#pragma once

#include "operator.h"

namespace sim {

// Registers the kernel for `op` if sim runs it or it has a fault, and takes it away otherwise.
void UpdateRegistration(Operator& op);

}  // namespace sim
