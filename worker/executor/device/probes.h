// Start-up checks of what a manifest claims. They tell a backend once what it lacks, and never
// change a result.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/executor/base/progress.h"
#include "worker/executor/base/settings.h"
#include "worker/executor/device/device.h"
#include "worker/executor/device/outcome.h"

namespace torchcts {

struct Probe {
  std::string kind;
  std::string name;
  std::optional<Finding> problem;
};

// As ExecutorRequest.Probes in executor.proto.
struct ProbeRequest {
  std::vector<Dtype> dtypes;
  bool thorough = false;
  std::vector<std::string> skip;
};

std::vector<Probe> RunProbes(const Device& device, const ProbeRequest& request,
                             const Settings& settings, Progress& progress);

}  // namespace torchcts
