// What clients keep on a coordinator or take from it, beside runs: wheels, named manifests and
// backups. It needs only the store.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <filesystem>

#include "server/service/access.h"
#include "server/store/store.h"

namespace torchcts {

// `read` returns false after the last message.
absl::Status ReceiveWheel(Store& store, int64_t max_bytes,
                          absl::FunctionRef<bool(v1::UploadWheelRequest&)> read);

// These two stop once `send` returns false.
absl::Status SendWheel(Store& store, const std::string& sha256,
                       absl::FunctionRef<bool(std::string bytes)> send);
// The copy is made in `scratch`, and goes again.
absl::Status SendBackup(Store& store, const std::filesystem::path& scratch,
                        absl::FunctionRef<bool(std::string bytes)> send);

absl::StatusOr<v1::PutManifestResponse> PutManifest(Store& store, const Caller& caller,
                                                    const v1::PutManifestRequest& request);

}  // namespace torchcts
