#pragma once

#include <absl/status/statusor.h>

#include <atomic>
#include <filesystem>

#include "proto/rpc/connection.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

// WorkerService, with retries: a call waits for as long as the coordinator is away or cannot
// write, so an error is final. Thread-safe.
class CoordinatorClient {
 public:
  explicit CoordinatorClient(const Endpoint& endpoint) : connection_(endpoint) {}

  absl::StatusOr<v1::LeaseTaskResponse> LeaseTask(const v1::LeaseTaskRequest& request);
  absl::StatusOr<v1::ReportProgressResponse> ReportProgress(
      const v1::ReportProgressRequest& request);
  absl::StatusOr<v1::FinishTaskResponse> FinishTask(const v1::FinishTaskRequest& request);
  absl::Status UploadCatalog(const v1::PackedCatalog& catalog);
  // Aborted if the lease has lapsed.
  absl::Status DownloadWheel(const v1::DownloadWheelRequest& request,
                             const std::filesystem::path& file);
  // Tries once, briefly. A coordinator that does not hear it misses the heartbeat instead.
  void Leave(const v1::LeaveRequest& request);

 private:
  absl::Status Retry(absl::FunctionRef<absl::Status()> call);
  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request);

  Connection connection_;
  std::atomic<bool> dialled_ = false;
};

}  // namespace torchcts
