// What a coordinator must not forget: runs, their events, and catalogs.
#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/store/database.h"
#include "torchcts/v1/run_service.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

struct StoredRun {
  std::string id;
  v1::RunSpec spec;
  // By dtype.
  std::map<std::string, v1::FinishTaskRequest::Prepared> pins;
};

struct NewEvent {
  // With its sequence number.
  v1::WatchRunResponse event;
  // The lease that its results came from, or 0.
  uint64_t attempt = 0;
};

// Thread-safe. Each write happens whole or not at all, and is committed when it returns.
// Unavailable means that it may work later, as on a full disk.
class Store {
 public:
  enum class Durability {
    kPowerLoss,
    // For a store that is deleted with its coordinator.
    kNone,
  };

  // Makes or migrates the file. One of a later format is refused, and left as it was.
  static absl::StatusOr<std::unique_ptr<Store>> Open(const std::filesystem::path& file,
                                                     Durability durability);

  absl::Status AddRun(const std::string& run_id, const std::string& request_id,
                      const v1::RunSpec& spec);
  // The id of the run that this request made, if it made one.
  absl::StatusOr<std::optional<std::string>> FindRequest(const std::string& request_id);
  // NotFound if there is no such run.
  absl::Status CheckRun(const std::string& run_id);
  // Those with no end event, the oldest first.
  absl::StatusOr<std::vector<StoredRun>> UnfinishedRuns();

  absl::Status Append(const std::string& run_id, std::span<const NewEvent> events);
  // The next few megabytes of events after `sequence`. Empty if there are none.
  absl::StatusOr<std::vector<v1::WatchRunResponse>> ReadEvents(const std::string& run_id,
                                                               int64_t sequence);

  absl::StatusOr<bool> HasCatalog(const std::string& digest);
  absl::Status PutCatalog(const v1::PackedCatalog& catalog);
  absl::StatusOr<std::vector<v1::CaseInfo>> ReadCatalog(const std::string& digest);
  absl::Status Pin(const std::string& run_id, const std::string& dtype,
                   const v1::FinishTaskRequest::Prepared& catalog);

 private:
  explicit Store(std::unique_ptr<Database> database) : database_(std::move(database)) {}
  absl::StatusOr<int64_t> RunNumber(const std::string& run_id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  std::unique_ptr<Database> database_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
