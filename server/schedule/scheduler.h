// Who does what: workers, leases, and each run's queue of work. Plain logic, with the time passed
// in. Not thread-safe.
#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/schedule/needs.h"
#include "server/schedule/shard_queue.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

// Work that comes before a run's plan.
struct Chore {
  enum class Kind { kProbe, kPrepare };
  Kind kind = Kind::kProbe;
  std::string dtype;  // For kPrepare.
};

struct Lease {
  uint64_t id = 0;
  std::string run_id;
  // One or the other.
  std::optional<Chore> chore;
  std::vector<int> cases;
};

struct SchedulerOptions {
  // A worker that is silent for this long is lost.
  absl::Duration lease_timeout = absl::Seconds(20);
  // A case that loses this many workers alone is given up.
  int max_worker_losses = 5;
  // Lease ids count from here. They must not repeat those of an earlier coordinator.
  uint64_t first_lease_id = 1;
};

class Scheduler {
 public:
  struct LostWorker {
    std::string name;
    // Set if the case that it held is not requeued: the caller gives it a result.
    std::string run_id;
    std::optional<int> given_up;
  };

  explicit Scheduler(const SchedulerOptions& options);

  // Runs are served in the order in which they were added.
  void AddRun(const std::string& run_id, Needs needs, std::vector<Chore> chores);
  // Revokes its leases.
  void RemoveRun(const std::string& run_id);

  // The methods that take a run's id need it to have been added.

  // Ties the run to the build of a worker that fits, an accelerator's if there is a choice.
  // nullopt if there is none. No work is leased before this, unless Needs::same_as was given.
  std::optional<v1::DeviceInfo> Bind(const std::string& run_id);
  void SetCases(const std::string& run_id, ShardQueue cases);
  // False if the case already had a result.
  bool MarkDone(const std::string& run_id, int index);
  size_t UnfinishedCases(const std::string& run_id) const;
  bool Fits(const std::string& run_id, const v1::Worker& worker) const;
  // What the run lacks and why each worker will not do. Empty while some worker fits.
  std::string WaitingFor(const std::string& run_id) const;

  bool HasWorkers() const { return !members_.empty(); }
  // Notes a sign of life. False, with no effect, for a worker that has left.
  bool Touch(const v1::Worker& worker, absl::Time now);
  // Hands back the worker's lease, if it has one, and gives it the next. Null if there is no work
  // for it. The pointer lasts until the next call that is not const.
  const Lease* Acquire(const std::string& worker_id);
  // Null unless the worker holds that lease.
  const Lease* Find(const std::string& worker_id, uint64_t lease_id) const;
  // Ends the worker's lease on a chore that is done.
  void FinishChore(const std::string& worker_id);
  // Requeues the worker's work at no charge. `problem` is told to the runs that then wait.
  void Leave(const v1::Worker& worker, const std::string& problem, absl::Time now);
  // Drops the workers that have been silent for too long, and requeues their work.
  std::vector<LostWorker> Expire(absl::Time now);

 private:
  struct Run {
    std::string id;
    Needs needs;
    std::deque<Chore> chores;
    ShardQueue cases;
    std::string last_departure;  // Of a worker that fitted.
  };
  struct Member {
    v1::Worker worker;
    absl::Time last_seen;
    std::optional<Lease> lease;
  };

  Run& GetRun(const std::string& run_id);
  const Run& GetRun(const std::string& run_id) const;
  int CountWorkers(const Run& run) const;
  void HandBack(Member& member);
  void NoteDeparture(const v1::Worker& worker, const std::string& how);

  SchedulerOptions options_;
  uint64_t next_lease_id_;
  std::list<Run> runs_;
  std::map<std::string, Member> members_;
  // Kept for a while, since a call of theirs may still be on its way.
  std::map<std::string, absl::Time> departed_;
};

}  // namespace torchcts
