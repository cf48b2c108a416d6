#pragma once

#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <span>
#include <vector>

namespace torchcts {

// Cuts one run's cases into shards. A case is its position in the list given to the constructor.
//
// A shard lasts about a set time, by what this run's cases have taken so far. Towards the end
// shards shrink further, so that there is no long tail.
class ShardQueue {
 public:
  struct Case {
    int cost = 1;
    // Cases with equal groups go into one shard. 0: no group.
    int group = 0;
    // It has a result, or is in a shard that an earlier coordinator handed out.
    bool taken = false;
  };

  // Keeps a task far below gRPC's message limit.
  static constexpr size_t kMaxShardCases = 1000;

  ShardQueue() = default;
  explicit ShardQueue(std::span<const Case> cases);

  // The next shard, sized for that many workers. Empty if every case is done or handed out.
  std::vector<int> Take(int workers, absl::Duration length = absl::InfiniteDuration());

  // False if the case already had a result. `milliseconds` is 0 where it is not known.
  bool MarkDone(int index, double milliseconds = 0);

  // Requeues what is unfinished of a shard.
  void HandBack(std::span<const int> shard);

  // The same, but one case at a time, since any of them may be what killed the worker. Returns
  // true, and does not requeue, if the shard was one case that has now lost `max_losses` workers.
  bool Lose(std::span<const int> shard, int max_losses);

  // From now on no case begins before its turn, however costly it is.
  void KeepOrder() { by_cost_.clear(); }

  // Drops the cases that nobody has taken. Of a shard that comes back from now on, only the case
  // that was next is kept, since it may have been begun.
  void Close();
  bool closed() const { return closed_; }

  std::vector<int> Unfinished(std::span<const int> cases) const;
  // Of the cases that wait for a worker.
  int64_t queued_cost() const { return queued_cost_; }

 private:
  struct Group {
    std::vector<int> cases;
    int64_t cost = 0;
    bool taken = false;
  };

  std::vector<int> TakeRequeued(int64_t budget);
  void TakeGroup(Group& group, std::vector<int>& shard);

  std::vector<int> costs_;
  std::vector<Group> groups_;  // In the order of their first cases.
  size_t next_group_ = 0;
  std::vector<size_t> by_cost_;  // The costliest last.
  int64_t queued_cost_ = 0;
  std::deque<std::vector<int>> requeued_;
  std::vector<bool> done_;
  std::vector<int> losses_;
  bool closed_ = false;
  // Over the latest results. They start as a cautious guess.
  double measured_cost_ = 100;
  double measured_milliseconds_ = 100;
};

}  // namespace torchcts
