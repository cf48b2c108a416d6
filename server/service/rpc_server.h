#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>
#include <vector>

#include "proto/rpc/address.h"
#include "server/service/access.h"
#include "server/service/coordinator.h"
#include "server/service/tls.h"

namespace torchcts {

// What the RPCs are answered from. The references must outlive the server.
struct Served {
  Coordinator& coordinator;
  Store& store;
  Access& access;
  // For copies of the store.
  std::filesystem::path scratch;
  int64_t max_wheel_bytes = int64_t{2} << 30;
};

// Serves the API, gRPC's health checks and reflection until it is destroyed, which stops the
// coordinator too.
class RpcServer {
 public:
  // Refuses a socket where something already listens, which gRPC would silently take over; and TCP
  // with no tokens. `tls` is needed if an address has TLS.
  static absl::StatusOr<std::unique_ptr<RpcServer>> Start(
      std::vector<Address> addresses, const Served& served,
      const std::optional<TlsIdentity>& tls = {});
  virtual ~RpcServer() = default;

  // With the ports that were chosen for port 0.
  virtual const std::vector<Address>& addresses() const = 0;
  // The health of the three services. That of "" stays good, since a restart makes no room.
  virtual void SetWritable(bool writable) = 0;
};

}  // namespace torchcts
