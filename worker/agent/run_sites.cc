#include "worker/agent/run_sites.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/process.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kLockExtension[] = ".lock";

void RemoveWithLock(const fs::path& folder) {
  std::error_code ignored;
  fs::remove_all(folder, ignored);
  fs::remove(folder.string() + kLockExtension, ignored);
}

}  // namespace

RunSites::RunSites(std::string python, std::function<bool()> cancelled)
    : python_(std::move(python)),
      cancelled_(std::move(cancelled)),
      folder_(fs::absolute(CacheDir()) / "wheels" / RandomId()) {}

absl::StatusOr<fs::path> RunSites::Install(const std::string& run_id, const v1::Wheel& wheel,
                                           Download download) {
  const fs::path site = FolderOf(run_id) / "site";
  std::error_code ignored;
  if (runs_.contains(run_id) && fs::exists(site, ignored)) return site;
  if (!IsWheelName(wheel.file_name())) return absl::InternalError("the wheel's name is not one");
  RETURN_IF_ERROR(Claim());
  fs::create_directories(site.parent_path(), ignored);
  const fs::path file = site.parent_path() / wheel.file_name();
  absl::Status status = download(file);
  if (status.ok() && Sha256OfFile(file).value_or("") != wheel.sha256()) {
    status = absl::DataLossError("the wheel arrived damaged");
  }
  if (status.ok()) status = Unpack(file, site);
  if (!status.ok()) {
    Remove(run_id);
    return status;
  }
  fs::remove(file, ignored);
  runs_.insert(run_id);
  return site;
}

absl::StatusOr<fs::path> RunSites::Write(
    const std::string& run_id,
    const google::protobuf::RepeatedPtrField<v1::CustomCode::File>& files) {
  const fs::path folder = FolderOf(run_id) / "custom";
  if (runs_.contains(run_id)) return folder;
  RETURN_IF_ERROR(Claim());
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  for (const v1::CustomCode::File& file : files) {
    if (!IsInnerPath(file.path())) return absl::InternalError("a custom file's path is not one");
    fs::create_directories((folder / file.path()).parent_path(), ignored);
    const absl::Status written = WriteFile(folder / file.path(), file.content());
    if (!written.ok()) return absl::InternalError(written.message());
  }
  runs_.insert(run_id);
  return folder;
}

void RunSites::Remove(const std::string& run_id) {
  std::error_code ignored;
  fs::remove_all(FolderOf(run_id), ignored);
  runs_.erase(run_id);
}

void RunSites::RemoveAll() const { RemoveWithLock(folder_); }

absl::Status RunSites::Claim() {
  if (lock_.is_open()) return absl::OkStatus();
  std::error_code error;
  fs::create_directories(folder_.parent_path(), error);
  // What workers that were killed left behind.
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_.parent_path(), error)) {
    if (entry.path().extension() == kLockExtension && TryLock(entry.path()).ok()) {
      RemoveWithLock(fs::path(entry.path()).replace_extension());
    }
  }
  absl::StatusOr<Descriptor> lock = TryLock(folder_.string() + kLockExtension);
  if (!lock.ok()) {
    return absl::InternalError(absl::StrCat(
        lock.status().message(), "; give the worker a TORCHCTS_CACHE_DIR that it can write"));
  }
  lock_ = *std::move(lock);
  return absl::OkStatus();
}

fs::path RunSites::FolderOf(const std::string& run_id) const {
  return folder_ / Sha256(run_id).substr(0, 16);
}

absl::Status RunSites::Unpack(const fs::path& file, const fs::path& site) const {
  ASSIGN_OR_RETURN(
      const Captured pip,
      RunAndCapture({.command = {python_, "-m", "pip", "--isolated", "install", "--quiet",
                                 "--disable-pip-version-check", "--no-index", "--no-deps",
                                 "--no-compile", "--target", site, file}},
                    {.limit = absl::Minutes(30), .max_bytes = 8192, .cancelled = cancelled_}));
  if (cancelled_()) return absl::CancelledError("the task was revoked");
  if (!pip.exit.ok()) {
    const bool our_fault =
        absl::StrContains(pip.err, "No module named pip") || absl::StrContains(pip.err, "OSError");
    return {our_fault ? absl::StatusCode::kInternal : absl::StatusCode::kInvalidArgument,
            absl::StrCat("pip cannot install ", file.filename().string(), ": ",
                         TextTail(absl::StripAsciiWhitespace(pip.err), 2000))};
  }
  std::error_code ignored;
  if (!fs::exists(site / "torch", ignored)) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "the wheel holds PyTorch itself, and a run keeps to its workers' own; start a worker with "
      "that PyTorch instead");
}

}  // namespace torchcts
