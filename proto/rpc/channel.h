// Both ends of a connection, kept together since their keepalive settings must agree.
#pragma once

#include <absl/status/status.h>
#include <google/protobuf/descriptor.h>
#include <grpcpp/channel.h>
#include <grpcpp/support/status.h>

#include <memory>
#include <string>

#include "proto/rpc/address.h"

namespace grpc {
class ServerBuilder;
}  // namespace grpc

namespace torchcts {

// `authorities` as in Credentials.
std::shared_ptr<grpc::Channel> MakeChannel(const Address& address, const std::string& authorities);

void ConfigureServer(grpc::ServerBuilder& builder);

// "SubmitRun" for SubmitRunRequest.
std::string_view MethodOf(const google::protobuf::Descriptor& request);

absl::Status FromGrpc(const grpc::Status& status);
grpc::Status ToGrpc(const absl::Status& status);

}  // namespace torchcts
