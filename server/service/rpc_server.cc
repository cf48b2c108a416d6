#include "server/service/rpc_server.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>
#include <grpcpp/ext/proto_server_reflection_plugin.h>
#include <grpcpp/health_check_service_interface.h>
#include <grpcpp/security/server_credentials.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <sys/stat.h>
#include <unistd.h>

#include "grpc/health/v1/health.pb.h"
#include "proto/rpc/channel.h"
#include "proto/rpc/connection.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "server/service/metrics.h"
#include "server/service/paging.h"
#include "server/service/shelves.h"
#include "torchcts/v1/lab_service.grpc.pb.h"
#include "torchcts/v1/run_service.grpc.pb.h"
#include "torchcts/v1/worker_service.grpc.pb.h"

namespace torchcts {
namespace {

using grpc::ServerContext;
using grpc::ServerReader;
using grpc::ServerWriter;

std::string_view TokenOf(const ServerContext& context) {
  const auto header = context.client_metadata().find(kTokenHeader);
  if (header == context.client_metadata().end()) return "";
  return absl::StripPrefix({header->second.data(), header->second.size()}, kTokenScheme);
}

// A service's own methods, each behind its rule of access.
template <typename Service>
class Guarded : public Service::Service {
 public:
  explicit Guarded(const Served& served) : served_(served) {}

 protected:
  template <typename Request>
  absl::StatusOr<Caller> Authorize(const ServerContext* context) const {
    return served_.access.Authorize(TokenOf(*context), MethodOf(*Request::descriptor()));
  }

  template <typename Request>
  grpc::Status Serve(ServerContext* context, absl::FunctionRef<absl::Status(const Caller&)> body) {
    const absl::StatusOr<Caller> caller = Authorize<Request>(context);
    if (caller.ok()) return ToGrpc(body(*caller));
    LogInfo(
        absl::StrCat("refused a call from \"", context->peer(), "\": ", caller.status().message()));
    return ToGrpc(caller.status());
  }

  // Streams ask again for each part, since a token may be revoked meanwhile.
  template <typename Request>
  bool Read(ServerContext* context, ServerReader<Request>* reader, Request& request) const {
    return reader->Read(&request) && Authorize<Request>(context).ok();
  }

  template <typename Request, typename Response>
  auto DataSender(ServerContext* context, ServerWriter<Response>* writer) const {
    return [=, this](std::string bytes) {
      Response response;
      response.set_data(std::move(bytes));
      return Authorize<Request>(context).ok() && writer->Write(response);
    };
  }

  const Served served_;
};

// `answer` is a StatusOr of the response, made from `caller` and `request`.
#define UNARY(Method, answer)                                                               \
  grpc::Status Method(ServerContext* context, const v1::Method##Request* sent,              \
                      v1::Method##Response* response) override {                            \
    [[maybe_unused]] const v1::Method##Request& request = *sent;                            \
    return Serve<v1::Method##Request>(context, [&]([[maybe_unused]] const Caller& caller) { \
      ASSIGN_OR_RETURN(*response, answer);                                                  \
      return absl::OkStatus();                                                              \
    });                                                                                     \
  }

class RunService final : public Guarded<v1::RunService> {
 public:
  using Guarded::Guarded;

  UNARY(SubmitRun, served_.coordinator.SubmitRun(caller, request))
  UNARY(CancelRun, served_.coordinator.CancelRun(caller, request))
  UNARY(GetRun, served_.coordinator.GetRun(request))
  UNARY(ListRuns, served_.coordinator.ListRuns(request))

  grpc::Status WatchRun(ServerContext* context, const v1::WatchRunRequest* request,
                        ServerWriter<v1::WatchRunResponse>* writer) override {
    return Serve<v1::WatchRunRequest>(context, [&](const Caller&) {
      return served_.coordinator.WatchRun(
          *request, [&](const v1::WatchRunResponse& event) { return writer->Write(event); },
          [&] {
            return context->IsCancelled() ? absl::CancelledError("the watcher is gone")
                                          : Authorize<v1::WatchRunRequest>(context).status();
          });
    });
  }

  grpc::Status UploadWheel(ServerContext* context, ServerReader<v1::UploadWheelRequest>* reader,
                           v1::UploadWheelResponse*) override {
    return Serve<v1::UploadWheelRequest>(context, [&](const Caller&) {
      return ReceiveWheel(
          served_.store, served_.max_wheel_bytes,
          [&](v1::UploadWheelRequest& next) { return Read(context, reader, next); });
    });
  }
};

class WorkerService final : public Guarded<v1::WorkerService> {
 public:
  using Guarded::Guarded;

  UNARY(LeaseTask, served_.coordinator.LeaseTask(caller, request))
  UNARY(ReportProgress, served_.coordinator.ReportProgress(caller, request))
  UNARY(FinishTask, served_.coordinator.FinishTask(caller, request))
  UNARY(Leave, served_.coordinator.Leave(caller, request))

  grpc::Status UploadCatalog(ServerContext* context, ServerReader<v1::UploadCatalogRequest>* reader,
                             v1::UploadCatalogResponse*) override {
    return Serve<v1::UploadCatalogRequest>(context, [&](const Caller&) {
      constexpr size_t kMaxCatalogMb = 64;
      v1::PackedCatalog catalog;
      int part_count = 0;
      size_t bytes = 0;
      for (v1::UploadCatalogRequest request; Read(context, reader, request);) {
        bytes += request.ByteSizeLong();
        if (bytes > kMaxCatalogMb << 20) {
          return absl::InvalidArgumentError(
              absl::StrCat("a catalog may have at most ", kMaxCatalogMb, " MiB"));
        }
        v1::PackedCatalog& piece = *request.mutable_catalog();
        if (!piece.digest().empty()) catalog.set_digest(piece.digest());
        for (std::string& part : *piece.mutable_parts()) catalog.add_parts(std::move(part));
        part_count = request.part_count();
      }
      if (catalog.parts_size() == part_count) return served_.coordinator.UploadCatalog(catalog);
      return absl::UnavailableError("the catalog was cut short; send it again");
    });
  }

  grpc::Status DownloadWheel(ServerContext* context, const v1::DownloadWheelRequest* request,
                             ServerWriter<v1::DownloadWheelResponse>* writer) override {
    return Serve<v1::DownloadWheelRequest>(context, [&](const Caller& caller) {
      ASSIGN_OR_RETURN(const std::string sha256, served_.coordinator.LeasedWheel(caller, *request));
      return SendWheel(served_.store, sha256,
                       DataSender<v1::DownloadWheelRequest>(context, writer));
    });
  }
};

class LabService final : public Guarded<v1::LabService> {
 public:
  using Guarded::Guarded;

  UNARY(ListWorkers,
        Paged(request, served_.coordinator.Workers(), &v1::ListWorkersResponse::mutable_workers))
  UNARY(DrainWorkers,
        Hold<v1::DrainWorkersResponse>(caller, request.name(), v1::WorkerInfo::STATE_DRAINED,
                                       request.reason()))
  UNARY(ResumeWorkers, Hold<v1::ResumeWorkersResponse>(caller, request.name(), {}, ""))
  UNARY(PutManifest, torchcts::PutManifest(served_.store, caller, request))
  UNARY(GetManifest, Answer(request))
  UNARY(ListManifests, Answer(request))
  UNARY(CreateToken, Answer(request))
  UNARY(RevokeToken, Answer(request))
  UNARY(ListTokens, Paged(request, served_.access.List(), &v1::ListTokensResponse::mutable_tokens))
  UNARY(GetMetrics, Answer(request))

  grpc::Status BackUp(ServerContext* context, const v1::BackUpRequest*,
                      ServerWriter<v1::BackUpResponse>* writer) override {
    return Serve<v1::BackUpRequest>(context, [&](const Caller& caller) {
      LogInfo(absl::StrCat("backing up the store for ", caller.name));
      return SendBackup(served_.store, served_.scratch,
                        DataSender<v1::BackUpRequest>(context, writer));
    });
  }

 private:
  template <typename Response>
  absl::StatusOr<Response> Hold(const Caller& caller, const std::string& name,
                                v1::WorkerInfo::State state, const std::string& reason) {
    ASSIGN_OR_RETURN(const auto names,
                     served_.coordinator.HoldWorkers(caller, name, state, reason));
    Response response;
    response.mutable_names()->Assign(names.begin(), names.end());
    return response;
  }

  absl::StatusOr<v1::GetManifestResponse> Answer(const v1::GetManifestRequest& request) {
    v1::GetManifestResponse response;
    ASSIGN_OR_RETURN(*response.mutable_manifest(),
                     served_.store.GetManifest(request.name(), request.version()));
    return response;
  }

  absl::StatusOr<v1::ListManifestsResponse> Answer(const v1::ListManifestsRequest& request) {
    ASSIGN_OR_RETURN(auto manifests, served_.store.ListManifests(request.name()));
    return Paged(request, std::move(manifests), &v1::ListManifestsResponse::mutable_manifests);
  }

  absl::StatusOr<v1::CreateTokenResponse> Answer(const v1::CreateTokenRequest& request) {
    if (served_.access.has_tokens()) return served_.access.Create(request.name(), request.role());
    return absl::FailedPreconditionError(
        "this coordinator has no tokens; stop it, and make the first with `torchctsd init`");
  }

  absl::StatusOr<v1::RevokeTokenResponse> Answer(const v1::RevokeTokenRequest& request) {
    RETURN_IF_ERROR(served_.access.Revoke(request.id()));
    return v1::RevokeTokenResponse();
  }

  absl::StatusOr<v1::GetMetricsResponse> Answer(const v1::GetMetricsRequest&) {
    v1::GetMetricsResponse response;
    response.set_text(MetricsText(served_.coordinator, served_.store));
    return response;
  }
};

#undef UNARY

struct RunningServer final : RpcServer {
  explicit RunningServer(const Served& served)
      : coordinator(served.coordinator), runs(served), workers(served), lab(served) {}
  ~RunningServer() override {
    if (!server) return;
    coordinator.Stop();
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  const std::vector<Address>& addresses() const override { return bound; }

  void SetWritable(bool writable) override {
    if (std::exchange(told, writable) == writable) return;
    for (const char* name :
         {v1::RunService::service_full_name(), v1::LabService::service_full_name(),
          v1::WorkerService::service_full_name()}) {
      server->GetHealthCheckService()->SetServingStatus(name, writable);
    }
  }

  Coordinator& coordinator;
  RunService runs;
  WorkerService workers;
  LabService lab;
  std::vector<Address> bound;
  std::optional<bool> told;
  std::unique_ptr<grpc::Server> server;
};

absl::Status CheckAddress(const Address& address, const Access& access) {
  const std::string what = absl::StrCat("cannot listen on ", address.ToString());
  if (address.is_tcp()) {
    if (access.has_tokens()) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        what, ": TCP needs tokens; run `torchctsd init` on this data directory first"));
  }
  if (::access(address.socket.parent_path().c_str(), W_OK) != 0) {
    return absl::ErrnoToStatus(errno, what);
  }
  std::error_code error;
  if (!std::filesystem::exists(address.socket, error)) return absl::OkStatus();
  if (!std::filesystem::is_socket(address.socket, error)) {
    return absl::AlreadyExistsError(absl::StrCat(what, ": a file is in the way"));
  }
  if (AwaitListener(address, absl::ZeroDuration())) {
    return absl::AlreadyExistsError(absl::StrCat(
        what, ": another program is listening there; stop it, or use another --listen"));
  }
  return absl::OkStatus();
}

std::shared_ptr<grpc::ServerCredentials> CredentialsFor(const Address& address,
                                                        const std::optional<TlsIdentity>& tls) {
  if (!address.tls) return grpc::InsecureServerCredentials();
  grpc::SslServerCredentialsOptions options;
  options.pem_key_cert_pairs.push_back({tls.value().key, tls.value().certificates});
  return grpc::SslServerCredentials(options);
}

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(std::vector<Address> addresses,
                                                            const Served& served,
                                                            const std::optional<TlsIdentity>& tls) {
  // Calls wait for commits, each on a thread. Fewer spare ones would be made anew all the time.
  constexpr int kSpareThreads = 256;
  auto running = std::make_unique<RunningServer>(served);
  running->bound = std::move(addresses);
  grpc::EnableDefaultHealthCheckService(true);
  google::protobuf::LinkMessageReflection<grpc::health::v1::HealthCheckRequest>();
  grpc::reflection::InitProtoReflectionServerBuilderPlugin();
  grpc::ServerBuilder builder;
  ConfigureServer(builder);
  builder.SetSyncServerOption(grpc::ServerBuilder::MAX_POLLERS, kSpareThreads);
  std::string names;
  for (Address& address : running->bound) {
    RETURN_IF_ERROR(CheckAddress(address, served.access));
    absl::StrAppend(&names, names.empty() ? "" : " and ", address.ToString());
    builder.AddListeningPort(address.ToUri(), CredentialsFor(address, tls),
                             address.is_tcp() ? &address.port : nullptr);
  }
  builder.RegisterService(&running->runs);
  builder.RegisterService(&running->workers);
  builder.RegisterService(&running->lab);
  running->server = builder.BuildAndStart();
  if (!running->server) {
    return absl::UnavailableError(absl::StrCat(
        "cannot listen on ", names, "; is the port taken, or the host not this machine?"));
  }
  running->SetWritable(true);
  for (const Address& address : running->bound) {
    // Tokens tell who is calling, so the machine's other users may come in too.
    if (!address.is_tcp() && served.access.has_tokens()) chmod(address.socket.c_str(), 0666);
  }
  return running;
}

}  // namespace torchcts
