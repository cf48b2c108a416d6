#include "server/service/daemon.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <sys/file.h>

#include "proto/shared/clock.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kStoreName[] = "store.sqlite";

absl::StatusOr<Descriptor> LockDataDir(const fs::path& folder) {
  const std::string what = absl::StrCat("cannot use the data directory ", folder.string());
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), what);
  Descriptor lock(open((folder / "lock").c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600));
  if (!lock.is_open()) return absl::ErrnoToStatus(errno, what);
  if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0) return lock;
  if (errno != EWOULDBLOCK) return absl::ErrnoToStatus(errno, what);
  return absl::FailedPreconditionError(absl::StrCat(
      what, ": another torchctsd is using it; stop that one, or use another --data-dir"));
}

// A private data directory is deleted, so it must not be one that somebody keeps things in.
absl::Status CheckDisposable(const DaemonOptions& options) {
  std::error_code error;
  bool disposable = fs::status(options.data_dir, error).permissions() == fs::perms::owner_all;
  for (const fs::directory_entry& entry : fs::directory_iterator(options.data_dir, error)) {
    disposable &= !entry.is_directory(error) && entry.path().filename() != kStoreName;
  }
  if (disposable) return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat("--private deletes its data directory, so ",
                                                    options.data_dir.string(),
                                                    " must be a new folder of mode 0700"));
}

}  // namespace

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(DaemonOptions options) {
  constexpr absl::Duration kTickInterval = absl::Milliseconds(200);
  if (options.is_private) RETURN_IF_ERROR(CheckDisposable(options));
  std::unique_ptr<Daemon> daemon(new Daemon);
  ASSIGN_OR_RETURN(daemon->lock_, LockDataDir(options.data_dir));
  ASSIGN_OR_RETURN(daemon->store_, Store::Open(options.data_dir / kStoreName,
                                               options.is_private ? Store::Durability::kNone
                                                                  : Store::Durability::kPowerLoss));
  options.coordinator.clock = SteadyNow;
  options.coordinator.collected_contracts =
      options.is_private ? CollectedContractDir() : options.data_dir / "contracts";
  options.coordinator.workers_are_replaced = !options.is_private;
  options.coordinator.scheduler.first_lease_id = absl::ToUnixMicros(absl::Now());
  ASSIGN_OR_RETURN(daemon->coordinator_,
                   Coordinator::Start(std::move(options.coordinator), *daemon->store_));
  ASSIGN_OR_RETURN(daemon->server_, RpcServer::Start(options.address, *daemon->coordinator_));
  daemon->ticker_ = std::jthread([self = daemon.get(), kTickInterval] {
    while (!self->stopping_.WaitForNotificationWithTimeout(kTickInterval)) {
      self->coordinator_->Tick();
    }
  });
  return daemon;
}

Daemon::~Daemon() { stopping_.Notify(); }

}  // namespace torchcts
