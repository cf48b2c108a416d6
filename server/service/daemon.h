#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/notification.h>

#include <atomic>
#include <filesystem>
#include <memory>
#include <thread>

#include "proto/rpc/address.h"
#include "proto/shared/descriptor.h"
#include "server/service/coordinator.h"
#include "server/service/rpc_server.h"
#include "server/store/store.h"

namespace torchcts {

struct DaemonOptions {
  std::vector<Address> addresses;
  std::optional<Address> metrics_address;
  std::filesystem::path data_dir;
  // It serves one client, and its data directory goes with it.
  bool is_private = false;
  // How long a run is kept after its end. 0: for ever.
  double keep_days = 90;
  int64_t max_wheel_mb = 2048;
  // The clock, lease ids and folders in the data directory are filled in.
  CoordinatorOptions coordinator;
};

// The data directory's certificate. An error says how to make one.
absl::StatusOr<TlsIdentity> FindTls(const std::filesystem::path& data_dir);

// A coordinator with its store, its clock and its sockets. It serves until it is destroyed.
class Daemon {
 public:
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(DaemonOptions options);
  ~Daemon();

  const std::vector<Address>& addresses() const { return server_->addresses(); }
  Coordinator& coordinator() { return *coordinator_; }
  Store& store() { return *store_; }
  const Access& access() const { return *access_; }

 private:
  Daemon() = default;
  void KeepTime();
  void KeepPruning(absl::Duration keep);

  // It moves only as the coordinator ticks. While the process is frozen or its disk stalls no
  // heartbeat can come in, and that must not count against the workers.
  std::atomic<int64_t> awake_milliseconds_ = 0;
  // In the order in which they start.
  Descriptor lock_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Access> access_;
  std::unique_ptr<Coordinator> coordinator_;
  std::shared_ptr<void> metrics_;
  std::unique_ptr<RpcServer> server_;
  absl::Notification stopping_;
  std::jthread ticker_;
  std::jthread pruner_;
};

}  // namespace torchcts
