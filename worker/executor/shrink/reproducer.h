// Writes a failure as a short Python script. The fixed parts are in contracts/reproducers/.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/shrink/search.h"

namespace torchcts {

// How a script gets at the device.
struct ScriptBackend {
  // Its type, with no index.
  std::string device;
  std::string import;
  std::string library;
};

std::string WriteReproducer(const Trial& trial, const Finding& finding,
                            const std::vector<Diagnosis::Need>& needs, const ScriptBackend& backend,
                            double hang_seconds);

// For a scenario. Empty if none is authored.
std::string AuthoredReproducer(const DiagnoseRequest& request, const ScriptBackend& backend);

}  // namespace torchcts
