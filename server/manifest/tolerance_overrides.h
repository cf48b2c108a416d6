#pragma once

#include <vector>

#include "server/manifest/field.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {

// Reads a manifest's tolerance_overrides. An entry with a bad key is left out.
std::vector<v1::ToleranceOverride> ReadToleranceOverrides(const Field& field);

}  // namespace torchcts
