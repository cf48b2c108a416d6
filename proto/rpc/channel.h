// Both ends of a connection, kept together since their keepalive settings must agree.
#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/status.h>

#include <memory>

#include "proto/rpc/address.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace torchcts {

// Connects on first use, and again whenever the connection is lost.
std::shared_ptr<grpc::Channel> MakeChannel(const Address& address);

// Whether something listens at `address` within `limit`. Call it before the first call to a
// coordinator that may be starting: it notices within 2 ms, where gRPC's least back-off is 100.
bool AwaitListener(const Address& address, absl::Duration limit);

void ListenOn(const Address& address, grpc::ServerBuilder& builder);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace torchcts
