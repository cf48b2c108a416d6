// Which workers a run may use.
#pragma once

#include <optional>
#include <string>

#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

struct Needs {
  // "auto", "cuda" or "cuda:1".
  std::string device = "auto";
  // Empty: whatever the worker has.
  std::string backend_import;
  // Once the run has begun: its workers must all be of this build, backend and hardware.
  std::optional<v1::DeviceInfo> same_as;
};

// What keeps the worker from the run, as in "has device cpu". Empty if it fits.
std::string Misfit(const Needs& needs, const v1::Worker& worker);

// "a worker with device sim and backend_import torchcts_sim"
std::string Describe(const Needs& needs);

// The command that starts such a worker.
std::string WorkerCommand(const Needs& needs);

}  // namespace torchcts
