// Beside planner.h's own functions over a RunSpec, what MakePlan needs of one.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "server/manifest/manifest.h"
#include "server/plan/selector.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The selection with both of its levels set and its dtypes canonical.
absl::StatusOr<v1::Selection> ResolveSelection(const v1::Selection& selection,
                                               const Selector& selector, const Manifest& manifest);

// Whether --dtype names it, or without that flag, whether the manifest claims it for any operator.
bool RunsDtype(std::string_view dtype, const Selector& selector, const Manifest& manifest);

// What a user should hear before the run, though it stops nothing.
std::vector<std::string> SpecNotices(const Selector& selector, const Manifest& manifest,
                                     const v1::DeviceInfo& device);

}  // namespace torchcts
