#include "worker/agent/coordinator_client.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <fstream>

#include "proto/shared/log.h"
#include "proto/shared/status.h"

namespace torchcts {

absl::Status CoordinatorClient::Retry(absl::FunctionRef<absl::Status()> call) {
  constexpr absl::Duration kStartUpWait = absl::Seconds(2);
  constexpr absl::Duration kPause = absl::Milliseconds(100);
  if (!dialled_.exchange(true)) AwaitListener(connection_.address(), kStartUpWait);
  for (bool told = false;; absl::SleepFor(kPause)) {
    absl::Status status = call();
    if (status.ok() && told) LogInfo("the coordinator answers again");
    if (!MayPass(status)) return status;
    if (!std::exchange(told, true)) {
      LogInfo(absl::StrCat("waiting for the coordinator at ", connection_.address().ToString(),
                           ": ", ExplainFailure(status)));
    }
  }
}

template <typename Response>
absl::StatusOr<Response> CoordinatorClient::Call(const google::protobuf::Message& request) {
  Response response;
  RETURN_IF_ERROR(Retry([&] { return connection_.Call(request, response, absl::Minutes(1)); }));
  return response;
}

absl::StatusOr<v1::LeaseTaskResponse> CoordinatorClient::LeaseTask(
    const v1::LeaseTaskRequest& request) {
  return Call<v1::LeaseTaskResponse>(request);
}

absl::StatusOr<v1::ReportProgressResponse> CoordinatorClient::ReportProgress(
    const v1::ReportProgressRequest& request) {
  return Call<v1::ReportProgressResponse>(request);
}

absl::StatusOr<v1::FinishTaskResponse> CoordinatorClient::FinishTask(
    const v1::FinishTaskRequest& request) {
  return Call<v1::FinishTaskResponse>(request);
}

absl::Status CoordinatorClient::UploadCatalog(const v1::PackedCatalog& catalog) {
  return Retry([&] {
    v1::UploadCatalogRequest request;
    request.mutable_catalog()->set_digest(catalog.digest());
    request.set_part_count(catalog.parts_size());
    std::string& part = *request.mutable_catalog()->add_parts();
    int sent = 0;
    const auto fill = [&] {
      if (sent < catalog.parts_size()) part = catalog.parts(sent);
      return sent++ < catalog.parts_size();
    };
    v1::UploadCatalogResponse response;
    return connection_.Upload(request, fill, response);
  });
}

absl::Status CoordinatorClient::DownloadWheel(const v1::DownloadWheelRequest& request,
                                              const std::filesystem::path& file) {
  return Retry([&] {
    std::ofstream out(file, std::ios::binary);
    v1::DownloadWheelResponse response;
    return connection_.Download(request, response, [&] {
      if (out << response.data() << std::flush) return absl::OkStatus();
      return absl::InternalError(
          absl::StrCat("cannot write ", file.string(), ": ", std::strerror(errno)));
    });
  });
}

void CoordinatorClient::Leave(const v1::LeaveRequest& request) {
  v1::LeaveResponse response;
  connection_.Call(request, response, absl::Seconds(2)).IgnoreError();
}

}  // namespace torchcts
