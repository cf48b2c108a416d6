#include "server/schedule/shard_queue.h"

#include <absl/container/flat_hash_map.h>

#include <algorithm>
#include <numeric>
#include <string_view>

namespace torchcts {
namespace {

// A shard takes this fraction of one worker's share of what is left. Costs are rough, and more
// workers may be about to join.
constexpr int64_t kShardsPerShare = 4;

}  // namespace

ShardQueue::ShardQueue(std::span<const Case> cases)
    : done_(cases.size()), losses_(cases.size()), unfinished_(cases.size()) {
  absl::flat_hash_map<std::string_view, size_t> open_groups;
  for (size_t index = 0; index < cases.size(); ++index) {
    const Case& entry = cases[index];
    auto [place, is_new] = open_groups.try_emplace(entry.group);
    if (is_new || entry.group.empty() || groups_[place->second].cases.size() == kMaxShardCases) {
      place->second = groups_.size();
      groups_.emplace_back();
    }
    Group& group = groups_[place->second];
    group.cases.push_back(static_cast<int>(index));
    group.cost += std::max(entry.cost, 1);
    queued_cost_ += std::max(entry.cost, 1);
  }
  by_cost_.resize(groups_.size());
  std::iota(by_cost_.begin(), by_cost_.end(), 0);
  std::ranges::stable_sort(by_cost_, {}, [&](size_t group) { return groups_[group].cost; });
}

std::vector<int> ShardQueue::Take(int workers) {
  std::vector<int> shard;
  while (shard.empty() && !requeued_.empty()) {
    shard = Unfinished(requeued_.front());
    requeued_.pop_front();
  }
  if (!shard.empty()) return shard;

  const int64_t budget = queued_cost_ / (kShardsPerShare * std::max(workers, 1));
  // A group that fills a shard by itself would be the tail if it waited for its turn.
  while (workers > 1 && !by_cost_.empty() && groups_[by_cost_.back()].cost >= budget) {
    TakeGroup(groups_[by_cost_.back()], shard);
    by_cost_.pop_back();
    if (!shard.empty()) return shard;
  }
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

bool ShardQueue::MarkDone(int index) {
  if (done_[index]) return false;
  done_[index] = true;
  --unfinished_;
  return true;
}

void ShardQueue::HandBack(std::span<const int> shard) {
  if (std::vector<int> rest = Unfinished(shard); !rest.empty()) {
    requeued_.push_front(std::move(rest));
  }
}

bool ShardQueue::Lose(std::span<const int> shard, int max_losses) {
  if (shard.size() == 1 && !done_[shard[0]] && ++losses_[shard[0]] >= max_losses) return true;
  for (int index : Unfinished(shard)) requeued_.push_back({index});
  return false;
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
