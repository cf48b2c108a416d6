// All that a session can hear of, from whichever thread, in one queue.
#pragma once

#include <absl/base/thread_annotations.h>
#include <absl/status/status.h>
#include <absl/synchronization/mutex.h>

#include <deque>
#include <optional>
#include <variant>

#include "torchcts/v1/executor.pb.h"
#include "torchcts/v1/run_service.pb.h"

namespace torchcts {

// The run cannot be submitted or followed.
struct RunLost {
  absl::Status why;
};

struct Submitted {
  std::string run_id;
};

// A private worker ended.
struct WorkerGone {
  // By a signal, and with no word of its own: another may fare better.
  bool killed = false;
  v1::ExecutorReply::Fatal why;
};

// A private worker is building its executor.
struct Building {
  v1::WatchRunResponse::Activity activity;
};

struct Interrupted {};

using News =
    std::variant<v1::WatchRunResponse, RunLost, Submitted, WorkerGone, Building, Interrupted>;

// Thread-safe.
class Inbox {
 public:
  // Waits while the queue is full, so that a slow terminal does not pile up results in memory.
  void Put(News news) {
    const absl::MutexLock lock(mutex_, absl::Condition(this, &Inbox::HasRoom));
    if (!closed_) queue_.push_back(std::move(news));
  }

  std::optional<News> Take(absl::Duration limit) {
    const absl::MutexLock lock(mutex_);
    if (!mutex_.AwaitWithTimeout(absl::Condition(this, &Inbox::HasNews), limit)) return {};
    News news = std::move(queue_.front());
    queue_.pop_front();
    return news;
  }

  // From here on Put() drops what it is given.
  void Close() {
    const absl::MutexLock lock(mutex_);
    closed_ = true;
  }

 private:
  static constexpr size_t kCapacity = 16;

  bool HasRoom() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) {
    return closed_ || queue_.size() < kCapacity;
  }
  bool HasNews() const ABSL_SHARED_LOCKS_REQUIRED(mutex_) { return !queue_.empty(); }

  absl::Mutex mutex_;
  std::deque<News> queue_ ABSL_GUARDED_BY(mutex_);
  bool closed_ ABSL_GUARDED_BY(mutex_) = false;
};

}  // namespace torchcts
