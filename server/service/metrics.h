#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>

#include "proto/rpc/address.h"
#include "server/service/coordinator.h"

namespace torchcts {

// In Prometheus's text format.
std::string MetricsText(Coordinator& coordinator, Store& store);

// Serves /metrics over plain HTTP until the result is destroyed. As on any TCP port it wants a
// token, as the password of basic authentication; and with no TLS it keeps to loopback.
absl::StatusOr<std::shared_ptr<void>> ServeMetrics(const Address& address, Coordinator& coordinator,
                                                   Store& store, const Access& access);

}  // namespace torchcts
