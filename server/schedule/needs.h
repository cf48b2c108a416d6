// Which workers a run may use.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "torchcts/v1/case.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

struct Needs {
  // "cuda", "cuda:1", or "auto" for an accelerator. Empty: any device.
  std::string device = "auto";
  // Empty: whatever the worker has.
  std::string backend_import;
  bool has_wheel = false;
  // Custom tests or decoders.
  bool has_custom_code = false;
  // Recordings that are not packaged.
  bool has_recordings = false;
  std::map<std::string, std::string> require;
  // Once the run has begun: its workers must all be of this build, backend and hardware.
  std::optional<v1::DeviceInfo> same_as;
};

// Whether the worker would have to load a backend that its operator did not name.
bool NeedsJobCode(const Needs& needs, const v1::Worker& worker);

// What keeps the worker from the run, as in "has device cpu". Empty if it fits.
std::string Misfit(const Needs& needs, const v1::Worker& worker);

// Whether --require reads this key from what a worker found, so that no label may have it.
bool IsBuiltInKey(std::string_view key);

// "a worker with device sim and backend_import torchcts_sim"
std::string Describe(const Needs& needs);

// The command that starts such a worker.
std::string WorkerCommand(const Needs& needs);

}  // namespace torchcts
