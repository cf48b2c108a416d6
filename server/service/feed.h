#pragma once

#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <cstdint>
#include <deque>
#include <vector>

#include "torchcts/v1/run_service.pb.h"

namespace torchcts {

// Tells a live run's watchers when the store has more for them, and holds the latest passing
// events. Nothing here waits for a watcher, so a slow one never slows a run. Thread-safe.
class Feed {
 public:
  // Where one watcher is.
  struct Cursor {
    int64_t sequence = 0;
    int64_t passing = 0;
  };
  struct News {
    std::vector<v1::WatchRunResponse> passing;
    // The store has the run's last event.
    bool ended = false;
  };

  // Lasting events up to `sequence` are in the store.
  void Committed(int64_t sequence, bool ended);
  // An activity replaces the one before it, unless that was a notice.
  void Post(v1::WatchRunResponse passing);

  // Waits for anything beyond the cursor, and moves it past the passing events that it returns.
  News Await(Cursor& cursor, absl::Duration limit);

 private:
  struct Entry {
    int64_t number;
    v1::WatchRunResponse event;
  };
  void DropActivity() ABSL_EXCLUSIVE_LOCKS_REQUIRED(mu_);

  absl::Mutex mu_;
  int64_t sequence_ ABSL_GUARDED_BY(mu_) = 0;
  bool ended_ ABSL_GUARDED_BY(mu_) = false;
  int64_t posted_ ABSL_GUARDED_BY(mu_) = 0;
  std::deque<Entry> passing_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
