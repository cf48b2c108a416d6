#include "server/service/feed.h"

#include <algorithm>

namespace torchcts {

void Feed::Resume(int64_t sequence) {
  absl::MutexLock lock(mu_);
  sequence_ = sequence;
}

void Feed::Committed(std::span<const EventPtr> events) {
  constexpr size_t kMaxRecentBytes = 512 << 10;
  absl::MutexLock lock(mu_);
  for (const EventPtr& logged : events) {
    sequence_ = logged->event.sequence();
    ended_ = logged->event.has_end();
    recent_bytes_ += recent_.emplace_back(logged, logged->event.ByteSizeLong()).second;
  }
  for (; recent_bytes_ > kMaxRecentBytes; recent_.pop_front()) {
    recent_bytes_ -= recent_.front().second;
  }
  DropActivity();
}

void Feed::Post(v1::WatchRunResponse passing) {
  constexpr size_t kMaxKept = 64;
  absl::MutexLock lock(mu_);
  if (passing.has_status()) {
    std::erase_if(passing_, [](const Passing& entry) { return entry.event->has_status(); });
  } else {
    DropActivity();
  }
  passing_.push_back({++posted_, std::make_shared<v1::WatchRunResponse>(std::move(passing))});
  if (passing_.size() > kMaxKept) {
    const auto oldest = std::ranges::find_if(
        passing_, [](const Passing& entry) { return entry.event->has_started(); });
    passing_.erase(oldest != passing_.end() ? oldest : passing_.begin());
  }
}

Feed::News Feed::Await(Cursor& cursor, absl::Duration limit) {
  absl::MutexLock lock(mu_);
  const auto has_news = [&] {
    return ended_ || sequence_ > cursor.sequence || posted_ > cursor.passing;
  };
  mu_.AwaitWithTimeout(absl::Condition(&has_news), limit);
  const int64_t missing = sequence_ - cursor.sequence;
  News news = {.behind = missing > std::ssize(recent_), .ended = ended_};
  for (const Passing& entry : passing_) {
    if (entry.number > cursor.passing) news.passing.push_back(entry.event);
  }
  cursor.passing = posted_;
  if (news.behind || missing <= 0) return news;
  for (auto entry = recent_.end() - missing; entry != recent_.end(); ++entry) {
    news.lasting.push_back(entry->first);
  }
  cursor.sequence = sequence_;
  return news;
}

void Feed::DropActivity() {
  std::erase_if(passing_, [](const Passing& entry) {
    return entry.event->has_activity() && !entry.event->activity().notice();
  });
}

}  // namespace torchcts
