// What a coordinator must not forget.
#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/store/database.h"
#include "server/store/migrations.h"
#include "torchcts/v1/lab_service.pb.h"
#include "torchcts/v1/run_service.pb.h"
#include "torchcts/v1/store.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

struct StoredRun {
  v1::RunInfo info;
  v1::RunSpec spec;
  bool detached = false;
  // By dtype.
  std::map<std::string, v1::FinishTaskRequest::Prepared> pins;
};

// A lasting event, with its sequence number.
struct LoggedEvent {
  v1::WatchRunResponse event;
  // What a brief watcher gets of it.
  std::optional<v1::WatchRunResponse> brief;
};
using EventPtr = std::shared_ptr<const LoggedEvent>;

// What one commit holds. Writing it twice does no harm.
struct Changes {
  struct OfRun {
    std::vector<EventPtr> events;
    // Set with its last event.
    std::optional<v1::RunInfo> ended;
  };
  std::map<std::string, OfRun> runs;
  // By worker id. nullopt: it has none.
  std::map<std::string, std::optional<v1::StoredLease>> leases;
};

struct StoredToken {
  std::string sha256;
  v1::TokenInfo info;
};

enum class FileKind { kCatalog, kWheel };

// Thread-safe. Each write happens whole or not at all, and is committed when it returns.
// Unavailable means that it may work later, as on a full disk.
class Store {
 public:
  enum class Durability {
    kPowerLoss,
    // For a store that is deleted with its coordinator.
    kNone,
  };

  // Makes the file, or migrates it after a backup to FILE.format-N. One of a later format is
  // refused, and left as it was.
  static absl::StatusOr<std::unique_ptr<Store>> Open(
      const std::filesystem::path& file, Durability durability,
      std::span<const char* const> migrations = BuiltInMigrations());

  // Whether a file is a whole store that this release can open. It is not changed.
  static absl::Status Verify(const std::filesystem::path& file);

  // Copies the store to a new file, a little at a time, while others go on using it.
  absl::Status BackUp(const std::filesystem::path& target);

  // Deletes one run that ended before `run_horizon`, or else one file that no unfinished run needs
  // and that was last used before `file_horizon`. False if there was none.
  absl::StatusOr<bool> PruneOne(absl::Time run_horizon, absl::Time file_horizon);

  absl::StatusOr<int64_t> SizeInBytes();

  // runs.cc. A run that is not there is NotFound.

  absl::Status AddRun(const StoredRun& run, const std::string& request_id);
  // The id of the run that this request made, if it made one.
  absl::StatusOr<std::optional<std::string>> FindRequest(const std::string& owner,
                                                         const std::string& request_id);
  absl::StatusOr<StoredRun> GetRun(const std::string& run_id);
  // `before` is a position from an earlier page, or 0. The page's token is the next such position.
  absl::StatusOr<v1::ListRunsResponse> ListRuns(const v1::ListRunsRequest& request, int64_t before,
                                                int page_size);
  // Those with no end event, the oldest first.
  absl::StatusOr<std::vector<StoredRun>> UnfinishedRuns();
  absl::Status Commit(const Changes& changes);
  // The next few megabytes of events after `sequence`, which is moved past them. It stays if
  // there are none.
  absl::StatusOr<std::vector<v1::WatchRunResponse>> ReadEvents(const std::string& run_id,
                                                               int64_t& sequence,
                                                               bool brief = false);
  absl::StatusOr<std::vector<v1::StoredLease>> Leases();
  absl::Status Pin(const std::string& run_id, const std::string& dtype,
                   const v1::FinishTaskRequest::Prepared& catalog);

  // files.cc. A file is there only once it has been sealed.

  absl::StatusOr<int64_t> BeginFile(FileKind kind);
  absl::Status AddPart(int64_t file, int position, std::string_view bytes);
  // If an equal file is there, this one goes.
  absl::Status SealFile(int64_t file, const std::string& digest);
  absl::Status DropFile(int64_t file);
  // Whether it is there. If so, it counts as used now.
  absl::StatusOr<bool> UseFile(FileKind kind, const std::string& digest);
  // nullopt after the last. NotFound if there is no first.
  absl::StatusOr<std::optional<std::string>> ReadPart(FileKind kind, const std::string& digest,
                                                      int position);
  absl::Status PutCatalog(const v1::PackedCatalog& catalog);
  // As one part, which `arena` owns: it has tens of thousands of small messages.
  absl::StatusOr<const v1::CatalogPart*> ReadCatalog(const std::string& digest,
                                                     google::protobuf::Arena& arena);

  // lab.cc.

  // Gives it the next version, unless the latest has this text.
  absl::Status AddManifest(const std::string& name, const std::string& owner,
                           const std::string& json);
  // Version 0 is the latest.
  absl::StatusOr<v1::StoredManifest> GetManifest(const std::string& name, int version);
  // Without their texts. With no name, the latest of each.
  absl::StatusOr<std::vector<v1::StoredManifest>> ListManifests(const std::string& name);

  absl::Status PutToken(const StoredToken& token);
  // The oldest first.
  absl::StatusOr<std::vector<StoredToken>> Tokens();

  // An entry with no state removes the hold of that name.
  absl::Status SetHolds(std::span<const v1::WorkerInfo> holds);
  absl::StatusOr<std::vector<v1::WorkerInfo>> Holds();

 private:
  explicit Store(std::unique_ptr<Database> database) : database_(std::move(database)) {}
  absl::StatusOr<int64_t> RunNumber(const std::string& run_id) ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  std::unique_ptr<Database> database_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
