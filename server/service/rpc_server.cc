#include "server/service/rpc_server.h"

#include <absl/strings/str_cat.h>
#include <grpcpp/server.h>
#include <grpcpp/server_builder.h>
#include <unistd.h>

#include "proto/rpc/channel.h"
#include "proto/shared/status.h"
#include "torchcts/v1/run_service.grpc.pb.h"
#include "torchcts/v1/worker_service.grpc.pb.h"

namespace torchcts {
namespace {

using grpc::ServerContext;

template <typename Response>
grpc::Status Reply(absl::StatusOr<Response> answer, Response* response) {
  if (!answer.ok()) return ToGrpc(answer.status());
  *response = *std::move(answer);
  return grpc::Status::OK;
}

class RunService final : public v1::RunService::Service {
 public:
  explicit RunService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status SubmitRun(ServerContext*, const v1::SubmitRunRequest* request,
                         v1::SubmitRunResponse* response) override {
    return Reply(coordinator_.SubmitRun(*request), response);
  }
  grpc::Status WatchRun(ServerContext* context, const v1::WatchRunRequest* request,
                        grpc::ServerWriter<v1::WatchRunResponse>* writer) override {
    return ToGrpc(coordinator_.WatchRun(
        *request, [&](const v1::WatchRunResponse& event) { return writer->Write(event); },
        [&] { return context->IsCancelled(); }));
  }
  grpc::Status CancelRun(ServerContext*, const v1::CancelRunRequest* request,
                         v1::CancelRunResponse* response) override {
    return Reply(coordinator_.CancelRun(*request), response);
  }

 private:
  Coordinator& coordinator_;
};

class WorkerService final : public v1::WorkerService::Service {
 public:
  explicit WorkerService(Coordinator& coordinator) : coordinator_(coordinator) {}

  grpc::Status LeaseTask(ServerContext*, const v1::LeaseTaskRequest* request,
                         v1::LeaseTaskResponse* response) override {
    return Reply(coordinator_.LeaseTask(*request), response);
  }
  grpc::Status ReportProgress(ServerContext*, const v1::ReportProgressRequest* request,
                              v1::ReportProgressResponse* response) override {
    return Reply(coordinator_.ReportProgress(*request), response);
  }
  grpc::Status FinishTask(ServerContext*, const v1::FinishTaskRequest* request,
                          v1::FinishTaskResponse* response) override {
    return Reply(coordinator_.FinishTask(*request), response);
  }
  grpc::Status Leave(ServerContext*, const v1::LeaveRequest* request,
                     v1::LeaveResponse* response) override {
    return Reply(coordinator_.Leave(*request), response);
  }

  grpc::Status UploadCatalog(ServerContext*, grpc::ServerReader<v1::UploadCatalogRequest>* reader,
                             v1::UploadCatalogResponse*) override {
    constexpr size_t kMaxCatalogMb = 64;
    v1::PackedCatalog catalog;
    int part_count = 0;
    size_t bytes = 0;
    for (v1::UploadCatalogRequest request; reader->Read(&request);) {
      bytes += request.ByteSizeLong();
      if (bytes > kMaxCatalogMb << 20) {
        return ToGrpc(absl::InvalidArgumentError(
            absl::StrCat("a catalog may have at most ", kMaxCatalogMb, " MiB")));
      }
      catalog.MergeFrom(request.catalog());
      part_count = request.part_count();
    }
    if (catalog.parts_size() != part_count) {
      return ToGrpc(absl::UnavailableError("the catalog was cut short; send it again"));
    }
    return ToGrpc(coordinator_.UploadCatalog(catalog));
  }

 private:
  Coordinator& coordinator_;
};

struct RunningServer final : RpcServer {
  explicit RunningServer(Coordinator& served)
      : coordinator(served), runs(served), workers(served) {}
  ~RunningServer() override {
    if (!server) return;
    coordinator.Stop();
    server->Shutdown(std::chrono::system_clock::now() + std::chrono::seconds(1));
  }

  Coordinator& coordinator;
  RunService runs;
  WorkerService workers;
  std::unique_ptr<grpc::Server> server;
};

absl::Status CheckFree(const Address& address) {
  const std::string what = absl::StrCat("cannot listen on ", address.ToString());
  if (access(address.socket.parent_path().c_str(), W_OK) != 0) {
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

}  // namespace

absl::StatusOr<std::unique_ptr<RpcServer>> RpcServer::Start(const Address& address,
                                                            Coordinator& coordinator) {
  RETURN_IF_ERROR(CheckFree(address));
  auto running = std::make_unique<RunningServer>(coordinator);
  grpc::ServerBuilder builder;
  ListenOn(address, builder);
  builder.RegisterService(&running->runs);
  builder.RegisterService(&running->workers);
  running->server = builder.BuildAndStart();
  if (!running->server) {
    return absl::UnavailableError(absl::StrCat("cannot listen on ", address.ToString()));
  }
  return running;
}

}  // namespace torchcts
