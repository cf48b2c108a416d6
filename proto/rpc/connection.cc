#include "proto/rpc/connection.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/client_context.h>
#include <grpcpp/impl/client_unary_call.h>
#include <grpcpp/impl/proto_utils.h>
#include <grpcpp/impl/rpc_method.h>
#include <grpcpp/support/sync_stream.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <set>

#include "proto/rpc/channel.h"
#include "proto/shared/descriptor.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

using grpc::internal::RpcMethod;

std::string PathOf(const google::protobuf::Message& request) {
  const google::protobuf::Descriptor& type = *request.GetDescriptor();
  return absl::StrCat("/", type.file()->service(0)->full_name(), "/", MethodOf(type));
}

}  // namespace

absl::StatusOr<Endpoint> FindEndpoint(std::string_view address) {
  Endpoint endpoint;
  ASSIGN_OR_RETURN(endpoint.address, ParseAddress(address));
  ASSIGN_OR_RETURN(endpoint.credentials, LoadCredentials());
  return endpoint;
}

bool MayPass(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         absl::IsDeadlineExceeded(status);
}

std::string ExplainFailure(const absl::Status& status) {
  constexpr std::pair<const char*, const char*> kRemedies[] = {
      {"certificate verify failed", "set TORCHCTS_CA_FILE to a copy of the lab's tls/ca.pem"},
      {"is not in peer certificate",
       "use a name that its certificate has, or add this one with `torchctsd init --host`"},
      {"wrong version number", "that port has no TLS, so write tcp:// before it"}};
  for (const auto& [sign, remedy] : kRemedies) {
    if (absl::StrContains(status.message(), sign))
      return absl::StrCat(status.message(), "; ", remedy);
  }
  return std::string(status.message());
}

bool AwaitListener(const Address& address, absl::Duration limit) {
  if (address.is_tcp()) return true;
  sockaddr_un name = {};
  name.sun_family = AF_UNIX;
  address.socket.native().copy(name.sun_path, sizeof(name.sun_path) - 1);
  for (const absl::Time deadline = absl::Now() + limit;; absl::SleepFor(absl::Milliseconds(2))) {
    const Descriptor probe(socket(AF_UNIX, SOCK_STREAM, 0));
    if (connect(probe.get(), reinterpret_cast<sockaddr*>(&name), sizeof(name)) == 0) return true;
    if (absl::Now() >= deadline) return false;
  }
}

struct Connection::State {
  std::shared_ptr<grpc::Channel> channel;
  std::string token;
  absl::Mutex mu;
  std::set<grpc::ClientContext*> calls ABSL_GUARDED_BY(mu);
  bool closed ABSL_GUARDED_BY(mu) = false;
};

// One call, which Close() can reach.
class Connection::Context : public grpc::ClientContext {
 public:
  Context(State& state, const Message& request) : state_(state), path_(PathOf(request)) {
    // As metadata, since gRPC's own call credentials need TLS even on loopback.
    if (!state.token.empty()) AddMetadata(kTokenHeader, kTokenScheme + state.token);
    absl::MutexLock lock(state.mu);
    state.calls.insert(this);
    if (state.closed) TryCancel();
  }
  ~Context() {
    absl::MutexLock lock(state_.mu);
    state_.calls.erase(this);
  }

  RpcMethod Method(RpcMethod::RpcType type) const { return {path_.c_str(), type}; }

 private:
  State& state_;
  const std::string path_;
};

Connection::Connection(const Endpoint& endpoint)
    : address_(endpoint.address),
      state_(new State{MakeChannel(endpoint.address, endpoint.credentials.authorities),
                       endpoint.credentials.token}) {}

Connection::~Connection() = default;

absl::Status Connection::Call(const Message& request, Message& response, absl::Duration limit) {
  Context context(*state_, request);
  context.set_deadline(absl::ToChronoTime(absl::Now() + limit));
  return FromGrpc(grpc::internal::BlockingUnaryCall<Message, Message>(
      state_->channel.get(), context.Method(RpcMethod::NORMAL_RPC), &context, request, &response));
}

absl::Status Connection::Download(const Message& request, Message& response,
                                  absl::FunctionRef<absl::Status()> on_message) {
  Context context(*state_, request);
  const std::unique_ptr<grpc::ClientReader<Message>> reader(
      grpc::internal::ClientReaderFactory<Message>::Create(
          state_->channel.get(), context.Method(RpcMethod::SERVER_STREAMING), &context, request));
  absl::Status status;
  while (status.ok() && reader->Read(&response)) status = on_message();
  if (!status.ok()) context.TryCancel();
  status.Update(FromGrpc(reader->Finish()));
  return status;
}

absl::Status Connection::Upload(const Message& request, absl::FunctionRef<bool()> fill,
                                Message& response) {
  Context context(*state_, request);
  const std::unique_ptr<grpc::ClientWriter<Message>> writer(
      grpc::internal::ClientWriterFactory<Message>::Create(
          state_->channel.get(), context.Method(RpcMethod::CLIENT_STREAMING), &context, &response));
  while (fill() && writer->Write(request)) continue;
  writer->WritesDone();
  return FromGrpc(writer->Finish());
}

void Connection::Close() {
  absl::MutexLock lock(state_->mu);
  state_->closed = true;
  for (grpc::ClientContext* call : state_->calls) call->TryCancel();
}

}  // namespace torchcts
