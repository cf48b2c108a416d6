#include "server/web/page_cache.h"

#include <absl/cleanup/cleanup.h>

#include "proto/shared/clock.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "server/web/http_server.h"
#include "server/web/stored_page.h"

namespace torchcts {
namespace {

constexpr size_t kKeptPages = 4;
// The other threads stay free for the queue's page, and for pages that are kept.
constexpr int kMaxWaiting = HttpServer::kHandlerThreads / 2;
// The page of a run that goes on is kept this many times as long as it took to make.
constexpr int kRest = 4;

}  // namespace

PageCache::Page PageCache::Find(const std::string& run_id, bool ended) {
  absl::MutexLock lock(mu_);
  const auto entry = std::ranges::find(entries_, run_id, &Entry::run_id);
  if (entry == entries_.end()) return nullptr;
  return entry->ended || (!ended && SteadyNow() < entry->good_until) ? entry->page : nullptr;
}

absl::StatusOr<PageCache::Page> PageCache::Get(const std::string& run_id) {
  // First, since a run that has been deleted may still have its page here.
  ASSIGN_OR_RETURN(const StoredRun run, store_.GetRun(run_id));
  const bool ended = run.info.has_end();
  if (Page page = Find(run_id, ended)) return page;

  const absl::Cleanup leave = [this] { --waiting_; };
  if (++waiting_ > kMaxWaiting) {
    return absl::UnavailableError("other runs' pages are being made; try again in a moment");
  }
  absl::MutexLock rendering(rendering_);
  if (Page page = Find(run_id, ended)) return page;
  const absl::Time begun = SteadyNow();
  absl::StatusOr<std::string> text = RenderStoredRun(store_, run);
  // Each thread has an arena of its own, and each would keep what a large run took.
  ReturnFreedMemory();
  RETURN_IF_ERROR(text.status());
  const Page page = std::make_shared<const std::string>(*std::move(text));

  absl::MutexLock lock(mu_);
  std::erase_if(entries_, [&](const Entry& entry) { return entry.run_id == run_id; });
  if (entries_.size() == kKeptPages) entries_.pop_front();
  entries_.push_back({run_id, page, ended, SteadyNow() + kRest * (SteadyNow() - begun)});
  return page;
}

}  // namespace torchcts
