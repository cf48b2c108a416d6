#include "server/service/feed.h"

#include <algorithm>

namespace torchcts {

void Feed::Committed(int64_t sequence, bool ended) {
  absl::MutexLock lock(mu_);
  sequence_ = sequence;
  ended_ = ended;
  DropActivity();
}

void Feed::Post(v1::WatchRunResponse passing) {
  constexpr size_t kMaxKept = 64;
  absl::MutexLock lock(mu_);
  DropActivity();
  passing_.push_back({++posted_, std::move(passing)});
  if (passing_.size() > kMaxKept) {
    const auto oldest = std::ranges::find_if(
        passing_, [](const Entry& entry) { return entry.event.has_started(); });
    passing_.erase(oldest != passing_.end() ? oldest : passing_.begin());
  }
}

Feed::News Feed::Await(Cursor& cursor, absl::Duration limit) {
  absl::MutexLock lock(mu_);
  const auto has_news = [&] {
    return ended_ || sequence_ > cursor.sequence || posted_ > cursor.passing;
  };
  mu_.AwaitWithTimeout(absl::Condition(&has_news), limit);
  News news = {.ended = ended_};
  for (const Entry& entry : passing_) {
    if (entry.number > cursor.passing) news.passing.push_back(entry.event);
  }
  cursor.passing = posted_;
  return news;
}

void Feed::DropActivity() {
  std::erase_if(passing_, [](const Entry& entry) {
    return entry.event.has_activity() && !entry.event.activity().notice();
  });
}

}  // namespace torchcts
