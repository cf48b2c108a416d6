#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <vector>

namespace torchcts {

// Cuts one run's cases into shards. A case is its position in the list given to the constructor.
//
// Shards shrink as the run goes on: few round trips at first, and no long tail at the end.
class ShardQueue {
 public:
  struct Case {
    int cost = 1;
    // Cases with equal groups go into one shard. Empty: no group.
    std::string group;
  };

  // Keeps a task far below gRPC's message limit.
  static constexpr size_t kMaxShardCases = 1000;

  ShardQueue() = default;
  explicit ShardQueue(std::span<const Case> cases);

  // The next shard, sized for that many workers. Empty if every case is done or handed out.
  std::vector<int> Take(int workers);

  // False if the case already had a result.
  bool MarkDone(int index);

  // Requeues what is unfinished of a shard.
  void HandBack(std::span<const int> shard);

  // The same, but one case at a time, since any of them may be what killed the worker. Returns
  // true, and does not requeue, if the shard was one case that has now lost `max_losses` workers.
  bool Lose(std::span<const int> shard, int max_losses);

  // Cases with no result.
  size_t unfinished() const { return unfinished_; }

 private:
  struct Group {
    std::vector<int> cases;
    int64_t cost = 0;
    bool taken = false;
  };

  void TakeGroup(Group& group, std::vector<int>& shard);
  std::vector<int> Unfinished(std::span<const int> cases) const;

  std::vector<Group> groups_;  // In the order of their first cases.
  size_t next_group_ = 0;
  std::vector<size_t> by_cost_;  // The costliest last.
  int64_t queued_cost_ = 0;
  std::deque<std::vector<int>> requeued_;
  std::vector<bool> done_;
  std::vector<int> losses_;
  size_t unfinished_ = 0;
};

}  // namespace torchcts
