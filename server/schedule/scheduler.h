// Who does what: workers, leases, and each run's queue of work. Plain logic, with the time passed
// in. Not thread-safe.
//
// A worker takes the highest priority first; then the owner who has the fewest of the workers that
// could do the same runs; then that owner's run with the least left. Where there are fewer workers
// than owners, it serves them in turns.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/status.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "server/schedule/needs.h"
#include "server/schedule/shard_queue.h"
#include "torchcts/v1/lab_service.pb.h"
#include "torchcts/v1/store.pb.h"

namespace torchcts {

// Work that comes before a run's plan.
struct Chore {
  enum class Kind { kProbe, kPrepare, kSetUp };
  Kind kind = Kind::kProbe;
  std::string dtype;  // For kPrepare.
};

struct Lease {
  uint64_t id = 0;
  std::string run_id;
  // One or the other.
  std::optional<Chore> chore;
  std::vector<int> cases;
  absl::Time began;
};

struct SchedulerOptions {
  // A worker that is silent for this long is lost.
  absl::Duration lease_timeout = absl::Seconds(20);
  // A case that loses this many workers alone is given up, and so is a run whose chores do.
  int max_worker_losses = 5;
  // Lease ids count from here. They must not repeat those of an earlier coordinator.
  uint64_t first_lease_id = 1;
  // How long a shard should take, and so how long a new run waits for a busy worker.
  absl::Duration shard_length = absl::Seconds(5);
  // A change of run costs a new executor, so a worker that must be shared stays this long.
  absl::Duration turn = absl::Seconds(15);
  // Of one owner, at one priority or above. A run that has begun holds its plan in memory.
  int max_begun_runs = 8;
};

class Scheduler {
 public:
  struct NewRun {
    std::string id;
    Needs needs;
    std::vector<Chore> chores;
    std::string owner;
    int priority = 0;
    // Only a worker that has checked its files since this epoch may begin it.
    uint64_t epoch = 0;
  };
  struct LostWorker {
    std::string name;
    // Empty if it held no lease.
    std::string run_id;
    // Set if the case that it held is not requeued: the caller gives it a result.
    std::optional<int> given_up;
    // The run's chores have lost too many workers: the caller ends it.
    bool run_given_up = false;
  };
  using LeaseChanges = std::map<std::string, std::optional<v1::StoredLease>>;

  explicit Scheduler(const SchedulerOptions& options);

  // Rises whenever a worker that found nothing to do might now find something.
  uint64_t offers() const { return offers_; }

  // scheduler.cc: runs and leases. A method that takes a run's id needs it to have been added.

  void AddRun(NewRun run);
  // Revokes its leases.
  void RemoveRun(const std::string& run_id);
  // Ties the runs that may begin now to this worker's build, and returns their ids. No work is
  // leased before this, unless Needs::same_as was given. Job code is first set up by a chore.
  std::vector<std::string> Bind(const std::string& worker_id, uint64_t epoch);
  // What the run is tied to. nullopt before that, and while it is being set up.
  std::optional<v1::DeviceInfo> DeviceOf(const std::string& run_id) const;
  void FinishSetUp(const std::string& run_id, v1::DeviceInfo device);
  void SetCases(const std::string& run_id, ShardQueue cases);
  // False if the case already had a result.
  bool MarkDone(const std::string& run_id, int index, double milliseconds = 0);
  // The run begins no more cases. True once those that it has begun are done, so call it again.
  bool WindDown(const std::string& run_id);

  // Requeues what is unfinished of the worker's lease, at no charge.
  void Release(const std::string& worker_id);
  // Null if the worker has a lease, or there is no work for it. The pointer lasts until the next
  // call that is not const.
  const Lease* Acquire(const std::string& worker_id, absl::Time now);
  // Null unless the worker holds that lease.
  const Lease* Find(const std::string& worker_id, uint64_t lease_id) const;
  // Ends the worker's lease on a chore that is done.
  void FinishChore(const std::string& worker_id, absl::Time now);
  // Releases the worker's lease, and keeps it out of that run.
  void Decline(const std::string& worker_id, const std::string& why);
  // Whether the worker should hand back the rest of an overdue or unwanted shard.
  bool ShouldYield(const std::string& worker_id, absl::Time now) const;

  // The shards that were handed out or ended since the last call, by worker.
  LeaseChanges TakeLeaseChanges();
  // Gives a worker of an earlier coordinator one lease's time to come back. Its cases must be
  // marked as taken in the run's queue.
  void Restore(const v1::StoredLease& stored, absl::Time now);

  // scheduler_workers.cc: who is there.

  bool Knows(const std::string& worker_id) const { return members_.contains(worker_id); }
  int workers() const { return static_cast<int>(members_.size()); }
  // Notes a sign of life. It refuses a worker that has left, and an id that another token holds.
  absl::Status Touch(const v1::Worker& worker, absl::Time now, const std::string& token_id = "");
  void NoteCase(const std::string& worker_id, const std::string& case_id, absl::Time now);
  // Requeues the worker's work at no charge. `problem` is told to the runs that then wait.
  void Leave(const v1::Worker& worker, const std::string& problem, absl::Time now);
  // Drops the workers that have been silent for too long, and requeues their work.
  std::vector<LostWorker> Expire(absl::Time now);
  // Workers of that name get no new lease. An entry with no state ends the hold.
  void SetHold(const v1::WorkerInfo& hold);
  const v1::WorkerInfo* FindHold(const std::string& name) const;
  // By name, with the held names that no worker has.
  std::vector<v1::WorkerInfo> Workers() const;

  bool HasFit(const std::string& run_id) const;
  // What the run lacks and why each worker will not do. Empty while some worker fits.
  std::string Lack(const std::string& run_id) const;
  // That, or whatever else keeps workers off the run. Empty while one is on it.
  std::string WaitingFor(const std::string& run_id) const;
  int WorkersOn(const std::string& run_id) const { return GetRun(run_id).held; }
  std::vector<v1::Assignment> Assignments(const std::string& run_id, absl::Time now) const;

 private:
  struct Run : NewRun {
    std::deque<Chore> pending;
    bool setting_up = false;
    int chore_losses = 0;
    std::optional<ShardQueue> cases;
    // The workers that could take it, and those that have a lease on it.
    int fitting = 0;
    int held = 0;
    std::map<std::string, std::string> declined;  // By worker id, why.
    std::string last_departure;                   // Of a worker that fitted.

    bool HasWork() const;
  };
  struct Member {
    v1::Worker worker;
    std::string token_id;
    absl::Time last_seen;
    std::optional<Lease> lease;
    // It has not been heard from since the restart.
    bool away = false;
    std::string doing;
    absl::Time doing_since;
    // The run whose chore it has just done, and whose plan is worth a short wait.
    std::string awaited_run;
    absl::Time awaited_until;
    std::string owner;  // Whose turn it is.
    absl::Time turn_began;
    absl::flat_hash_map<std::string, absl::Time> last_turns;  // By owner.
  };

  Run& GetRun(const std::string& run_id) const { return *by_id_.at(run_id); }
  bool MayBegin(const Run& run) const;
  bool HasBetterStart(const Run& run, const v1::Worker& worker) const;
  Run* Choose(const Member& member, absl::Time now);
  void BeginLease(Member& member, Lease lease);
  void EndLease(Member& member);
  void HandBack(Member& member);

  // Why the worker cannot take the run. Empty if it can.
  std::string Obstacle(const Run& run, const Member& member) const;
  void Recount(Run& run);
  // Adds the worker to the counts of the runs that it fits, or with -1 takes it out.
  void Count(const Member& member, int change);
  void Dismiss(const std::string& worker_id, const std::string& how);

  SchedulerOptions options_;
  uint64_t next_lease_id_;
  uint64_t offers_ = 0;

  std::list<Run> runs_;  // By priority, then in order of submission.
  absl::flat_hash_map<std::string, std::list<Run>::iterator> by_id_;
  // By owner, the priorities of the runs that have begun.
  absl::flat_hash_map<std::string, std::multiset<int>> begun_;
  std::map<std::string, Member> members_;
  std::map<std::string, v1::WorkerInfo> holds_;
  std::set<std::string> changed_leases_;
  // Kept for a while, since a call of theirs may still be on its way.
  std::map<std::string, absl::Time> departed_;
};

}  // namespace torchcts
