#include "proto/rpc/channel.h"

#include <absl/time/clock.h>
#include <grpcpp/create_channel.h>
#include <grpcpp/security/credentials.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server_builder.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "proto/shared/descriptor.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

constexpr int kKeepaliveMs = 20'000;
// A status travels as metadata, and gRPC drops a call whose metadata passes 8 KB.
constexpr size_t kMaxStatusBytes = 6'000;

}  // namespace

std::shared_ptr<grpc::Channel> MakeChannel(const Address& address) {
  grpc::ChannelArguments arguments;
  arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, kKeepaliveMs);
  arguments.SetInt(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
  arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
  arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 2'000);
  arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
  arguments.SetInt(GRPC_ARG_USE_LOCAL_SUBCHANNEL_POOL, 1);
  return grpc::CreateCustomChannel(address.ToUri(), grpc::InsecureChannelCredentials(), arguments);
}

bool AwaitListener(const Address& address, absl::Duration limit) {
  sockaddr_un name = {};
  name.sun_family = AF_UNIX;
  address.socket.native().copy(name.sun_path, sizeof(name.sun_path) - 1);
  for (const absl::Time deadline = absl::Now() + limit;; absl::SleepFor(absl::Milliseconds(2))) {
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM, 0));
    if (connect(probe.get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0) return true;
    if (absl::Now() >= deadline) return false;
  }
}

void ListenOn(const Address& address, grpc::ServerBuilder& builder) {
  builder.AddListeningPort(address.ToUri(), grpc::InsecureServerCredentials());
  builder.AddChannelArgument(GRPC_ARG_ALLOW_REUSEPORT, 0);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MIN_RECV_PING_INTERVAL_WITHOUT_DATA_MS,
                             kKeepaliveMs / 2);
  builder.AddChannelArgument(GRPC_ARG_HTTP2_MAX_PINGS_WITHOUT_DATA, 0);
}

absl::Status FromGrpc(const grpc::Status& status) {
  return {static_cast<absl::StatusCode>(status.error_code()), status.error_message()};
}

grpc::Status ToGrpc(const absl::Status& status) {
  return {static_cast<grpc::StatusCode>(status.code()),
          TextHead(status.message(), kMaxStatusBytes)};
}

}  // namespace torchcts
