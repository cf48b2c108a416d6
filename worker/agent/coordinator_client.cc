#include "worker/agent/coordinator_client.h"

#include <absl/functional/function_ref.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <grpcpp/client_context.h>

#include <atomic>

#include "proto/rpc/channel.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "torchcts/v1/worker_service.grpc.pb.h"

namespace torchcts {

struct CoordinatorClient::Connection {
  using Stub = v1::WorkerService::Stub;

  absl::Status Retry(absl::FunctionRef<grpc::Status(grpc::ClientContext&)> call) {
    constexpr absl::Duration kStartUpWait = absl::Seconds(2);
    constexpr absl::Duration kCallLimit = absl::Minutes(1);
    constexpr absl::Duration kPause = absl::Milliseconds(100);
    if (!dialled.exchange(true)) AwaitListener(address, kStartUpWait);
    for (bool told = false;; absl::SleepFor(kPause)) {
      grpc::ClientContext context;
      context.set_deadline(absl::ToChronoTime(absl::Now() + kCallLimit));
      absl::Status status = FromGrpc(call(context));
      if (status.ok() && told) LogInfo("the coordinator answers again");
      if (!absl::IsUnavailable(status) && !absl::IsDeadlineExceeded(status) &&
          !absl::IsCancelled(status)) {
        return status;
      }
      if (!std::exchange(told, true)) {
        LogInfo(absl::StrCat("waiting for the coordinator at ", address.ToString(), ": ",
                             status.message()));
      }
    }
  }

  template <typename Request, typename Response>
  absl::StatusOr<Response> Call(grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                             Response*),
                                const Request& request) {
    Response response;
    RETURN_IF_ERROR(Retry([&](grpc::ClientContext& context) {
      return (stub.*method)(&context, request, &response);
    }));
    return response;
  }

  Address address;
  Stub stub;
  std::atomic<bool> dialled = false;
};

CoordinatorClient::CoordinatorClient(const Address& address)
    : connection_(new Connection{address, Connection::Stub(MakeChannel(address))}) {}

CoordinatorClient::~CoordinatorClient() = default;

absl::StatusOr<v1::LeaseTaskResponse> CoordinatorClient::LeaseTask(
    const v1::LeaseTaskRequest& request) {
  return connection_->Call(&Connection::Stub::LeaseTask, request);
}

absl::StatusOr<v1::ReportProgressResponse> CoordinatorClient::ReportProgress(
    const v1::ReportProgressRequest& request) {
  return connection_->Call(&Connection::Stub::ReportProgress, request);
}

absl::StatusOr<v1::FinishTaskResponse> CoordinatorClient::FinishTask(
    const v1::FinishTaskRequest& request) {
  return connection_->Call(&Connection::Stub::FinishTask, request);
}

absl::Status CoordinatorClient::UploadCatalog(const v1::PackedCatalog& catalog) {
  return connection_->Retry([&](grpc::ClientContext& context) {
    v1::UploadCatalogResponse response;
    const auto writer = connection_->stub.UploadCatalog(&context, &response);
    for (const std::string& part : catalog.parts()) {
      v1::UploadCatalogRequest request;
      request.mutable_catalog()->set_digest(catalog.digest());
      request.mutable_catalog()->add_parts(part);
      request.set_part_count(catalog.parts_size());
      if (!writer->Write(request)) break;
    }
    writer->WritesDone();
    return writer->Finish();
  });
}

void CoordinatorClient::Leave(const v1::LeaveRequest& request) {
  grpc::ClientContext context;
  context.set_deadline(absl::ToChronoTime(absl::Now() + absl::Seconds(2)));
  v1::LeaveResponse response;
  FromGrpc(connection_->stub.Leave(&context, request, &response)).IgnoreError();
}

}  // namespace torchcts
