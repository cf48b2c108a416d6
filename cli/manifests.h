#pragma once

#include "cli/lab.h"
#include "torchcts/v1/lab_service.pb.h"

namespace torchcts {

// `name` is "NAME" for the latest version, or "NAME@VERSION".
absl::StatusOr<v1::StoredManifest> FetchManifest(Lab& lab, std::string_view name);

}  // namespace torchcts
