#include "server/service/shelves.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <fstream>

#include "proto/shared/digest.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/manifest/manifest.h"

namespace torchcts {
namespace {

constexpr size_t kPartBytes = 1 << 20;

}  // namespace

absl::Status ReceiveWheel(Store& store, int64_t max_bytes,
                          absl::FunctionRef<bool(v1::UploadWheelRequest&)> read) {
  v1::UploadWheelRequest request;
  if (!read(request) || request.size() <= 0) {
    return absl::InvalidArgumentError("a wheel's first message must give its size");
  }
  const int64_t size = request.size();
  const std::string sha256 = request.sha256();
  if (size > max_bytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the wheel has %d bytes, and this coordinator takes %d (its --max-wheel-mb)", size,
        max_bytes));
  }
  ASSIGN_OR_RETURN(const int64_t file, store.BeginFile(FileKind::kWheel));
  absl::Cleanup drop = [&] { store.DropFile(file).IgnoreError(); };  // Or else pruning does.
  Hasher hasher;
  int64_t received = 0;
  std::string part;
  for (int position = 0; received < size;) {
    received += std::ssize(request.data());
    hasher.Add(request.data());
    part += request.data();
    if (part.size() >= kPartBytes || received >= size) {
      RETURN_IF_ERROR(store.AddPart(file, position++, std::exchange(part, {})));
    }
    if (received < size && !read(request)) break;
  }
  if (received != size || hasher.Finish() != sha256) {
    return absl::InvalidArgumentError(
        "the wheel has not the size and digest that were given; was it rebuilt meanwhile?");
  }
  RETURN_IF_ERROR(store.SealFile(file, sha256));
  std::move(drop).Cancel();
  return absl::OkStatus();
}

absl::Status SendWheel(Store& store, const std::string& sha256,
                       absl::FunctionRef<bool(std::string)> send) {
  for (int position = 0;; ++position) {
    ASSIGN_OR_RETURN(auto part, store.ReadPart(FileKind::kWheel, sha256, position));
    if (!part) return absl::OkStatus();
    if (!send(*std::move(part))) return absl::CancelledError();
  }
}

absl::Status SendBackup(Store& store, const std::filesystem::path& scratch,
                        absl::FunctionRef<bool(std::string)> send) {
  const std::filesystem::path copy = scratch / RandomId();
  std::error_code ignored;
  std::filesystem::create_directories(scratch, ignored);
  if (const absl::Status copied = store.BackUp(copy); !copied.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "a backup needs room for a copy of the store in the data directory: ", copied.message()));
  }
  std::ifstream file(copy, std::ios::binary);
  std::filesystem::remove(copy, ignored);
  for (std::string part(kPartBytes, '\0'); file.read(part.data(), kPartBytes).gcount() > 0;) {
    if (!send(part.substr(0, file.gcount()))) return absl::CancelledError();
  }
  return file.eof() ? absl::OkStatus() : absl::InternalError("cannot read the store's copy");
}

absl::StatusOr<v1::PutManifestResponse> PutManifest(Store& store, const Caller& caller,
                                                    const v1::PutManifestRequest& request) {
  RETURN_IF_ERROR(CheckName("the manifest's name", request.name()));
  if (const auto errors = CheckManifest(request.manifest_json()).errors; !errors.empty()) {
    return absl::InvalidArgumentError(
        absl::StrCat("the manifest is not valid:\n  ", absl::StrJoin(errors, "\n  ")));
  }
  // Others' gates rest on it, so not just anybody may weaken it.
  static absl::Mutex one_at_a_time(absl::kConstInit);
  absl::MutexLock lock(one_at_a_time);
  const absl::StatusOr<v1::StoredManifest> first = store.GetManifest(request.name(), 1);
  if (!first.ok() && !absl::IsNotFound(first.status())) return first.status();
  if (first.ok() && first->owner() != caller.name && !caller.is_admin) {
    return absl::PermissionDeniedError(absl::StrCat("the manifest ", request.name(), " belongs to ",
                                                    first->owner(), "; use another name"));
  }
  RETURN_IF_ERROR(store.AddManifest(request.name(), caller.name, request.manifest_json()));
  v1::PutManifestResponse response;
  ASSIGN_OR_RETURN(*response.mutable_manifest(), store.GetManifest(request.name(), 0));
  response.mutable_manifest()->clear_manifest_json();
  return response;
}

}  // namespace torchcts
