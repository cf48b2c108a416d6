// Finds the user's own Python that a manifest names: custom tests and decoders.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>

#include "server/manifest/manifest.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {

// `folder` is the manifest's. If the code `travels`, its files are read; else it runs in place.
absl::StatusOr<v1::CustomCode> FindCustomCode(const Manifest& manifest,
                                              const std::filesystem::path& folder, bool travels);

}  // namespace torchcts
