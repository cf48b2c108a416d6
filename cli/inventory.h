// Asks a worker for its PyTorch's overloads.
#pragma once

#include <vector>

#include "cli/session.h"

namespace torchcts {

struct Inventory {
  // With an exit code other than 0, the rest is empty.
  v1::RunEnd end;
  v1::DeviceInfo device;
  std::vector<v1::Overload> overloads;
};

// A run's request that claims every dtype and capability of the service's device.
v1::RunSpec SpecClaimingAll(const WorkerOptions& worker);

Inventory TakeInventory(v1::RunSpec spec, const ServiceOptions& service, Console& console);

}  // namespace torchcts
