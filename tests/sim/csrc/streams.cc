#include "streams.h"

#include <deque>
#include <mutex>
#include <unordered_map>

namespace sim {
namespace {

struct Queue {
  int64_t done = 0;
  std::deque<std::function<void()>> pending;
};

struct Queues {
  // Recursive, since work may call an operator, which asks for its stream's work in turn.
  std::recursive_mutex mutex;
  std::unordered_map<c10::Stream, Queue> by_stream;
};

Queues& AllQueues() {
  static auto* queues = new Queues;
  return *queues;
}

}  // namespace

void Enqueue(c10::Stream stream, std::function<void()> work) {
  const std::lock_guard lock(AllQueues().mutex);
  AllQueues().by_stream[stream].pending.push_back(std::move(work));
}

int64_t EndOf(c10::Stream stream) {
  const std::lock_guard lock(AllQueues().mutex);
  const auto found = AllQueues().by_stream.find(stream);
  if (found == AllQueues().by_stream.end()) return 0;
  return found->second.done + std::ssize(found->second.pending);
}

void RunUpTo(c10::Stream stream, int64_t place) {
  const std::lock_guard lock(AllQueues().mutex);
  const auto found = AllQueues().by_stream.find(stream);
  if (found == AllQueues().by_stream.end()) return;
  for (Queue& queue = found->second; !queue.pending.empty() && queue.done < place;) {
    const std::function<void()> work = std::move(queue.pending.front());
    queue.pending.pop_front();
    ++queue.done;
    work();
  }
}

void RunAllStreams(c10::DeviceIndex device) {
  const std::lock_guard lock(AllQueues().mutex);
  for (const auto& entry : AllQueues().by_stream) {
    if (entry.first.device_index() == device) RunUpTo(entry.first);
  }
}

}  // namespace sim
