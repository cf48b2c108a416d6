#pragma once

#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>
#include <absl/time/time.h>

#include <atomic>
#include <deque>
#include <memory>
#include <string>

#include "server/store/store.h"

namespace torchcts {

// Runs' pages. One is made at a time and a few are kept, so that however many people ask, they
// take one core and one run's memory. Thread-safe.
class PageCache {
 public:
  using Page = std::shared_ptr<const std::string>;

  // `store` must outlive it.
  explicit PageCache(Store& store) : store_(store) {}

  // Unavailable while too many others wait for theirs.
  absl::StatusOr<Page> Get(const std::string& run_id);

 private:
  struct Entry {
    std::string run_id;
    Page page;
    bool ended = false;
    // For a run that had not ended.
    absl::Time good_until;
  };

  // Null if there is none that will do.
  Page Find(const std::string& run_id, bool ended) ABSL_LOCKS_EXCLUDED(mu_);

  Store& store_;
  std::atomic<int> waiting_ = 0;
  absl::Mutex rendering_;  // Taken before mu_.
  absl::Mutex mu_;
  // The newest last.
  std::deque<Entry> entries_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
