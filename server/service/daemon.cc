#include "server/service/daemon.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "server/service/data_dir.h"
#include "server/service/metrics.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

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

absl::StatusOr<TlsIdentity> FindTls(const fs::path& data_dir) {
  const fs::path folder = data_dir / kTlsFolder;
  absl::StatusOr<TlsIdentity> identity =
      LoadTlsIdentity(folder / kCertificateFile, folder / kKeyFile);
  if (identity.ok()) return identity;
  return absl::FailedPreconditionError(
      absl::StrCat("a TCP port needs TLS, and ", identity.status().message(),
                   "; run `torchctsd init --data-dir ", data_dir.string(),
                   "` with --host NAME, or with --tls-cert and --tls-key"));
}

absl::StatusOr<std::unique_ptr<Daemon>> Daemon::Start(DaemonOptions options) {
  if (options.is_private) RETURN_IF_ERROR(CheckDisposable(options));
  std::optional<TlsIdentity> tls;
  if (std::ranges::any_of(options.addresses, &Address::tls)) {
    ASSIGN_OR_RETURN(tls, FindTls(options.data_dir));
  }
  std::unique_ptr<Daemon> daemon(new Daemon);
  Daemon* const self = daemon.get();
  ASSIGN_OR_RETURN(self->lock_, LockDataDir(options.data_dir));
  ASSIGN_OR_RETURN(self->store_, Store::Open(options.data_dir / kStoreName,
                                             options.is_private ? Store::Durability::kNone
                                                                : Store::Durability::kPowerLoss));
  ASSIGN_OR_RETURN(self->access_, Access::Load(*self->store_));
  CoordinatorOptions& coordinator = options.coordinator;
  coordinator.clock = [self] { return absl::FromUnixMillis(self->awake_milliseconds_); };
  coordinator.collected_contracts =
      options.is_private ? CollectedContractDir() : options.data_dir / "contracts";
  if (!options.is_private) coordinator.measured_costs = options.data_dir / "costs";
  coordinator.workers_are_replaced = !options.is_private;
  coordinator.scheduler.first_lease_id = absl::ToUnixMicros(absl::Now());
  ASSIGN_OR_RETURN(self->coordinator_, Coordinator::Start(std::move(coordinator), *self->store_));

  if (options.metrics_address) {
    ASSIGN_OR_RETURN(self->metrics_, ServeMetrics(*options.metrics_address, *self->coordinator_,
                                                  *self->store_, *self->access_));
  }
  const Served served = {*self->coordinator_, *self->store_, *self->access_,
                         options.data_dir / "backups-in-progress", options.max_wheel_mb << 20};
  std::error_code ignored;
  fs::remove_all(served.scratch, ignored);
  ASSIGN_OR_RETURN(self->server_, RpcServer::Start(options.addresses, served, tls));
  self->ticker_ = std::jthread([self] { self->KeepTime(); });
  if (!options.is_private) {
    const absl::Duration keep =
        options.keep_days > 0 ? absl::Hours(24 * options.keep_days) : absl::InfiniteDuration();
    self->pruner_ = std::jthread([self, keep] { self->KeepPruning(keep); });
  }
  return daemon;
}

Daemon::~Daemon() { stopping_.Notify(); }

void Daemon::KeepTime() {
  constexpr absl::Duration kInterval = absl::Milliseconds(200);
  for (absl::Time last = SteadyNow(); !stopping_.WaitForNotificationWithTimeout(kInterval);) {
    const absl::Time now = SteadyNow();
    awake_milliseconds_ +=
        absl::ToInt64Milliseconds(std::min(now - std::exchange(last, now), 2 * kInterval));
    coordinator_->Tick();
    server_->SetWritable(coordinator_->IsWritable());
  }
}

void Daemon::KeepPruning(absl::Duration keep) {
  constexpr absl::Duration kKeepFiles = absl::Hours(24);
  constexpr absl::Duration kRest = absl::Milliseconds(20);  // Results get their turn.
  absl::StatusOr<bool> pruned;
  do {
    pruned = store_->PruneOne(absl::Now() - keep, absl::Now() - kKeepFiles);
    if (!pruned.ok()) LogWarning(absl::StrCat("cannot prune: ", pruned.status().message()));
  } while (!stopping_.WaitForNotificationWithTimeout(pruned.value_or(false) ? kRest
                                                                            : absl::Minutes(10)));
}

}  // namespace torchcts
