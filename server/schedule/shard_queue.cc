#include "server/schedule/shard_queue.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

namespace torchcts {
namespace {

// A shard takes at most this fraction of one worker's share of what is left. Costs are rough, and
// more workers may be about to join.
constexpr int64_t kShardsPerShare = 4;
// But the more workers, the longer the shortest shard, so that they ask for one only this often.
// Else a large lab would spend the end of every run on leases.
constexpr absl::Duration kLeaseInterval = absl::Milliseconds(3);
// The pace goes by the last thousand results or so.
constexpr double kMemory = 0.999;

}  // namespace

ShardQueue::ShardQueue(std::span<const Case> cases) : done_(cases.size()), losses_(cases.size()) {
  absl::flat_hash_map<int, size_t> open_groups;
  for (size_t index = 0; index < cases.size(); ++index) {
    const Case& entry = cases[index];
    const int cost = costs_.emplace_back(std::max(entry.cost, 1));
    if (entry.taken) continue;
    auto [place, is_new] = open_groups.try_emplace(entry.group);
    if (is_new || entry.group == 0 || groups_[place->second].cases.size() == kMaxShardCases) {
      place->second = groups_.size();
      groups_.emplace_back();
    }
    Group& group = groups_[place->second];
    group.cases.push_back(static_cast<int>(index));
    group.cost += cost;
    queued_cost_ += cost;
  }
  by_cost_.resize(groups_.size());
  std::iota(by_cost_.begin(), by_cost_.end(), 0);
  std::ranges::stable_sort(by_cost_, {}, [&](size_t group) { return groups_[group].cost; });
}

std::vector<int> ShardQueue::Take(int workers, absl::Duration length) {
  const auto cost_of = [&](absl::Duration time) {
    return absl::ToDoubleMilliseconds(time) * measured_cost_ / measured_milliseconds_;
  };
  const int64_t share = std::max(queued_cost_ / (kShardsPerShare * std::max(workers, 1)),
                                 static_cast<int64_t>(cost_of(kLeaseInterval * (workers - 1))));
  const auto budget = static_cast<int64_t>(std::min(static_cast<double>(share), cost_of(length)));
  std::vector<int> shard = TakeRequeued(budget);

  // A group that fills a share by itself would be the tail if it waited for its turn.
  while (shard.empty() && workers > 1 && !by_cost_.empty() &&
         groups_[by_cost_.back()].cost >= share) {
    TakeGroup(groups_[by_cost_.back()], shard);
    by_cost_.pop_back();
  }
  if (!shard.empty()) return shard;
  for (int64_t cost = 0; next_group_ < groups_.size(); ++next_group_) {
    Group& group = groups_[next_group_];
    if (group.taken) continue;
    cost += group.cost;
    const bool fits = cost <= budget && shard.size() + group.cases.size() <= kMaxShardCases;
    if (!fits && !shard.empty()) break;
    TakeGroup(group, shard);
  }
  return shard;
}

bool ShardQueue::MarkDone(int index, double milliseconds) {
  if (done_[index]) return false;
  done_[index] = true;
  if (milliseconds > 0 && std::isfinite(milliseconds)) {
    measured_cost_ = measured_cost_ * kMemory + costs_[index];
    measured_milliseconds_ = measured_milliseconds_ * kMemory + milliseconds;
  }
  return true;
}

void ShardQueue::HandBack(std::span<const int> shard) {
  std::vector<int> rest = Unfinished(shard);
  if (closed_ && rest.size() > 1) rest.resize(1);
  for (int index : rest) queued_cost_ += costs_[index];
  if (!rest.empty()) requeued_.push_front(std::move(rest));
}

bool ShardQueue::Lose(std::span<const int> shard, int max_losses) {
  if (shard.size() == 1 && !done_[shard[0]] && ++losses_[shard[0]] >= max_losses) return true;
  for (int index : Unfinished(shard)) {
    requeued_.push_back({index});
    queued_cost_ += costs_[index];
  }
  return false;
}

void ShardQueue::Close() {
  closed_ = true;
  groups_.clear();
  by_cost_.clear();
  queued_cost_ = 0;
  for (const std::vector<int>& shard : std::exchange(requeued_, {})) {
    HandBack(shard);
  }
}

std::vector<int> ShardQueue::TakeRequeued(int64_t budget) {
  std::vector<int> shard;
  while (shard.empty() && !requeued_.empty()) {
    std::vector<int>& front = requeued_.front();
    auto next = front.begin();
    for (; next != front.end() && (shard.empty() || costs_[*next] <= budget); ++next) {
      queued_cost_ -= costs_[*next];
      budget -= costs_[*next];
      if (!done_[*next]) shard.push_back(*next);
    }
    front.erase(front.begin(), next);
    if (front.empty()) requeued_.pop_front();
  }
  return shard;
}

void ShardQueue::TakeGroup(Group& group, std::vector<int>& shard) {
  if (group.taken) return;
  group.taken = true;
  queued_cost_ -= group.cost;
  std::ranges::copy(Unfinished(group.cases), std::back_inserter(shard));
}

std::vector<int> ShardQueue::Unfinished(std::span<const int> cases) const {
  std::vector<int> rest;
  std::ranges::copy_if(cases, std::back_inserter(rest), [&](int index) { return !done_[index]; });
  return rest;
}

}  // namespace torchcts
