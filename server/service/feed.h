#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <memory>
#include <span>
#include <vector>

#include "server/store/store.h"

namespace torchcts {

// Holds a live run's latest events for its watchers; one that has fallen behind reads the store.
// Nothing here waits for a watcher, so a slow one never slows a run. Thread-safe.
class Feed {
 public:
  // Where one watcher is.
  struct Cursor {
    int64_t sequence = 0;
    int64_t passing = 0;
  };
  struct News {
    std::vector<std::shared_ptr<const v1::WatchRunResponse>> passing;
    std::vector<EventPtr> lasting;
    // The next lasting events are in the store alone.
    bool behind = false;
    // The store has the run's last event.
    bool ended = false;
  };

  // Lasting events up to `sequence` are in the store already.
  void Resume(int64_t sequence);
  void Committed(std::span<const EventPtr> events);
  // A status replaces the one before it, and so does an activity, unless that was a notice.
  void Post(v1::WatchRunResponse passing);

  // Waits for anything beyond the cursor, and moves it past what it returns.
  News Await(Cursor& cursor, absl::Duration limit);

 private:
  struct Passing {
    int64_t number;
    std::shared_ptr<const v1::WatchRunResponse> event;
  };
  void DropActivity() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  int64_t sequence_ ABSL_GUARDED_BY(mu_) = 0;
  bool ended_ ABSL_GUARDED_BY(mu_) = false;
  // Each with its size.
  std::deque<std::pair<EventPtr, size_t>> recent_ ABSL_GUARDED_BY(mu_);
  size_t recent_bytes_ ABSL_GUARDED_BY(mu_) = 0;
  int64_t posted_ ABSL_GUARDED_BY(mu_) = 0;
  std::deque<Passing> passing_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
