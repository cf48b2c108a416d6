#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/notification.h>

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
  Address address;
  std::filesystem::path data_dir;
  // It serves one client, and its data directory goes with it.
  bool is_private = false;
  // The clock, lease ids and folder of collected contracts are filled in.
  CoordinatorOptions coordinator;
};

// A coordinator with its store, its clock and its socket. It serves until it is destroyed.
class Daemon {
 public:
  static absl::StatusOr<std::unique_ptr<Daemon>> Start(DaemonOptions options);
  ~Daemon();

 private:
  Daemon() = default;

  // In the order in which they start.
  Descriptor lock_;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<RpcServer> server_;
  absl::Notification stopping_;
  std::jthread ticker_;
};

}  // namespace torchcts
