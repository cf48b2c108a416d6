#pragma once

#include <absl/status/statusor.h>

#include <memory>

#include "proto/rpc/address.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

// WorkerService, with retries: a call waits for as long as the coordinator is away or cannot
// write, so an error is final. Thread-safe.
class CoordinatorClient {
 public:
  explicit CoordinatorClient(const Address& address);
  ~CoordinatorClient();

  absl::StatusOr<v1::LeaseTaskResponse> LeaseTask(const v1::LeaseTaskRequest& request);
  absl::StatusOr<v1::ReportProgressResponse> ReportProgress(
      const v1::ReportProgressRequest& request);
  absl::StatusOr<v1::FinishTaskResponse> FinishTask(const v1::FinishTaskRequest& request);
  absl::Status UploadCatalog(const v1::PackedCatalog& catalog);
  // Tries once, briefly. A coordinator that does not hear it misses the heartbeat instead.
  void Leave(const v1::LeaveRequest& request);

 private:
  struct Connection;
  std::unique_ptr<Connection> connection_;
};

}  // namespace torchcts
