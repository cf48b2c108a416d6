// The cases that replay recordings. They throw if a recording cannot be read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/executor/base/settings.h"
#include "worker/executor/cases/catalog.h"

namespace torchcts {

// Each packaged recording's calls as they were made, for a dtype's own catalog.
void ListPackagedModels(Dtype dtype, std::vector<CaseInfo>& cases);

// The cases of the run's own recordings, with their variations.
std::vector<CaseInfo> ListModels(const Settings& settings);

// `name` is the second part of an id. Nullopt if the recording has no such call that fits.
std::optional<Subject> LoadModelCalls(const std::string& name, Dtype dtype,
                                      const Settings& settings);

}  // namespace torchcts
