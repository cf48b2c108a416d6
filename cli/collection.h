#pragma once

#include <string>

#include "cli/session.h"

namespace torchcts {

struct Collected {
  // With the contract's text, if it succeeded.
  v1::RunEnd end;
  std::string pytorch_version;
};

// Runs the cases that define a contract. The coordinator keeps it. `spec` may choose workers.
Collected CollectOnCpu(const ServiceOptions& service, Console& console, v1::RunSpec spec = {});

}  // namespace torchcts
