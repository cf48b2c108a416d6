// A commit takes milliseconds, so one thread writes whatever has gathered meanwhile, and holds no
// lock while it does. Watchers and workers hear of an event only after its commit.
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {
namespace {

std::optional<v1::WatchRunResponse> BriefOf(const v1::WatchRunResponse& event) {
  if (event.has_plan()) return std::nullopt;
  if (!event.has_results()) return event;
  v1::WatchRunResponse brief;
  for (const v1::CaseResult& result : event.results().results()) {
    if (IsFailure(result)) *brief.mutable_results()->add_results() = result;
  }
  if (!brief.has_results()) return std::nullopt;
  brief.set_sequence(event.sequence());
  *brief.mutable_time() = event.time();
  return brief;
}

// A plan is many times the size of what is kept of it, and its heap serves no other thread.
bool HasLargePlan(const Changes& changes) {
  return std::ranges::any_of(changes.runs, [](const auto& entry) {
    return std::ranges::count_if(entry.second.events, [](const EventPtr& logged) {
             return logged->event.has_plan();
           }) > 1;
  });
}

}  // namespace

void Coordinator::Emit(Run& run, v1::WatchRunResponse event) {
  constexpr size_t kMaxMergedBytes = 256 << 10;
  const size_t bytes = event.has_results() ? event.ByteSizeLong() : 0;
  const bool merges = event.has_results() && !run.unsaved.empty() &&
                      run.unsaved.back()->event.has_results() &&
                      run.last_unsaved_bytes + bytes <= kMaxMergedBytes;
  event.set_sequence(run.ledger.sequence() + (merges ? 0 : 1));
  run.ledger.Apply(event);
  if (merges) {
    auto& results = *run.unsaved.back()->event.mutable_results();
    for (v1::CaseResult& result : *event.mutable_results()->mutable_results()) {
      *results.add_results() = std::move(result);
    }
    run.last_unsaved_bytes += bytes;
    return;
  }
  *event.mutable_time() = ToProto(absl::Now());
  if (run.unsaved.empty()) unsaved_runs_.push_back(run.id);
  run.unsaved.push_back(std::make_shared<LoggedEvent>(LoggedEvent{std::move(event)}));
  run.last_unsaved_bytes = bytes;
  RequestCommit();
}

Coordinator::Committed Coordinator::RequestCommit() {
  if (commit_requests_++ == 0) commit_requested_.Signal();
  return next_committed_;
}

void Coordinator::RunCommits() {
  // Each commit wakes every watcher, so in a busy lab they keep this far apart.
  constexpr absl::Duration kBusyInterval = absl::Milliseconds(20);
  constexpr int kBusyWorkers = 32;
  constexpr absl::Duration kRetryInterval = absl::Milliseconds(100);
  Changes changes;  // It grows until a commit succeeds.
  for (bool last = false; !last;) {
    std::promise<absl::Status> done;
    {
      absl::MutexLock lock(mu_);
      while (commit_requests_ == 0) commit_requested_.Wait(&mu_);
      commit_requests_ = 0;
      std::swap(done, next_commit_);
      next_committed_ = next_commit_.get_future();
      GatherChanges(changes);
      last = closing_;
    }
    if (changes.runs.empty() && changes.leases.empty()) {
      done.set_value(absl::OkStatus());
      continue;
    }
    const absl::Time began = SteadyNow();
    absl::Status status = store_.Commit(changes);
    absl::Duration interval = kRetryInterval;
    {
      absl::MutexLock lock(mu_);
      ++statistics_.commits_total;
      statistics_.commit_time_total += SteadyNow() - began;
      if (status.ok()) {
        Publish(changes);
        interval = scheduler_.workers() > kBusyWorkers ? kBusyInterval : absl::ZeroDuration();
      } else {
        status = NoteRefusal(status);
      }
    }
    done.set_value(status);
    const bool had_plan = status.ok() && HasLargePlan(std::exchange(changes, {}));
    if (had_plan) ReturnFreedMemory();
    absl::SleepFor(began + interval - SteadyNow());
  }
}

void Coordinator::GatherChanges(Changes& changes) {
  for (const std::string& run_id : std::exchange(unsaved_runs_, {})) {
    Run& run = *FindRun(run_id);
    Changes::OfRun& news = changes.runs[run_id];
    for (std::shared_ptr<LoggedEvent>& logged : std::exchange(run.unsaved, {})) {
      logged->brief = BriefOf(logged->event);
      news.events.push_back(std::move(logged));
    }
    news.ended = run.ended;
  }
  for (auto& [worker_id, lease] : scheduler_.TakeLeaseChanges()) {
    changes.leases[worker_id] = std::move(lease);
  }
}

void Coordinator::Publish(const Changes& changes) {
  if (!std::exchange(store_problem_, "").empty()) {
    LogInfo("the store can be written again");
    for (const auto& [id, run] : runs_) Post(*run, "the coordinator can write again", true);
    work_offered_.SignalAll();
  }
  for (const auto& [run_id, news] : changes.runs) {
    const RunPtr run = FindRun(run_id);
    run->saved_sequence = news.events.back()->event.sequence();
    run->feed.Committed(news.events);
    if (news.ended) runs_.erase(run_id);
  }
}

absl::Status Coordinator::NoteRefusal(const absl::Status& status) {
  const std::string text = absl::StrCat("the coordinator cannot write to its store (",
                                        status.message(), "); the run goes on when it can");
  if (std::exchange(store_problem_, status.message()).empty()) {
    LogWarning(text);
    for (const auto& [id, run] : runs_) Post(*run, text, /*notice=*/true);
  }
  return absl::UnavailableError(text);
}

}  // namespace torchcts
