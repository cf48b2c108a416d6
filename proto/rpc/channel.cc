#include "proto/rpc/channel.h"

#include <absl/log/globals.h>
#include <absl/strings/strip.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/server_builder.h>

#include <cstdlib>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

constexpr int kKeepaliveMs = 20'000;
// A status travels as metadata, and gRPC drops a call whose metadata passes 8 KB.
constexpr size_t kMaxStatusBytes = 6'000;

// gRPC would print each failed handshake, which our own message explains once.
void QuietGrpc() {
  if (std::getenv("GRPC_VERBOSITY") == nullptr)
    absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
}

}  // namespace

std::shared_ptr<grpc::Channel> MakeChannel(const Address& address, const std::string& authorities) {
  QuietGrpc();
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2'000);
  // A CI runner may reach the lab only through https_proxy, but a proxy must never see a token.
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, address.tls && !address.is_loopback());
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  arguments.SetInt(GRPC_ARG_ENABLE_RETRIES, 0);
  // A stored event may be a report of the largest size, with a little added.
  arguments.SetMaxReceiveMessageSize(4 * GRPC_DEFAULT_MAX_RECV_MESSAGE_LENGTH);
  return grpc::CreateCustomChannel(address.ToUri(),
                                   address.tls
                                       ? grpc::SslCredentials({.pem_root_certs = authorities})
                                       : grpc::InsecureChannelCredentials(),
                                   arguments);
}

void ConfigureServer(grpc::ServerBuilder& builder) {
  QuietGrpc();
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  // So that a watcher whose cable was cut is noticed.
  builder.AddChannelArgument(GRPC_ARG_KEEPALIVE_TIME_MS, 3 * kKeepaliveMs);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMs / 2);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

std::string_view MethodOf(const google::protobuf::Descriptor& request) {
  return absl::StripSuffix(request.name(), "Request");
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          TextHead(status.message(), kMaxStatusBytes)};
}

}  // namespace torchcts
