#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "proto/rpc/address.h"
#include "server/service/coordinator.h"

namespace torchcts {

// Serves RunService and WorkerService until it is destroyed, which stops the coordinator too.
class RpcServer {
 public:
  // Refuses an address where something already listens, which gRPC would silently take over.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(const Address& address,
                                                          Coordinator& coordinator);
  virtual ~RpcServer() = default;
};

}  // namespace torchcts
