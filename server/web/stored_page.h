#pragma once

#include <absl/status/statusor.h>

#include <string>

#include "server/store/store.h"

namespace torchcts {

// The page that `torchcts fetch` and `torchcts report --html` would give, of a run so far. It is
// compared with its owner's last run on the same hardware. The store is held for a megabyte of
// events at a time, and the coordinator not at all.
absl::StatusOr<std::string> RenderStoredRun(Store& store, const StoredRun& run);

}  // namespace torchcts
