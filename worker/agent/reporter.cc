#include "worker/agent/reporter.h"

#include "proto/shared/clock.h"
#include "proto/shared/text.h"

namespace torchcts {

Reporter::Reporter(CoordinatorClient& client, const v1::Worker& worker, const v1::Task& task,
                   std::atomic<bool>& revoked)
    : client_(client),
      revoked_(revoked),
      heartbeat_(absl::Seconds(task.heartbeat_seconds())),
      batch_time_(absl::Seconds(task.batch_seconds())) {
  *heading_.mutable_worker() = worker;
  heading_.set_run_id(task.run_id());
  heading_.set_lease_id(task.lease_id());
  thread_ = std::thread([this] { Loop(); });
}

Reporter::~Reporter() {
  {
    absl::MutexLock lock(mu_);
    closing_ = true;
  }
  thread_.join();
}

void Reporter::Started(const std::string& case_id) {
  constexpr int kMaxStarted = 32;
  absl::MutexLock lock(mu_);
  if (news_.started_size() == kMaxStarted) news_.mutable_started()->DeleteSubrange(0, 1);
  news_.add_started(case_id);
}

void Reporter::AddResult(v1::CaseResult result) {
  absl::MutexLock lock(mu_);
  // A failure may end the run, and somebody may be waiting to read it.
  urgent_ |= !result.failures().empty();
  results_.push_back(std::move(result));
}

void Reporter::AddNotice(const std::string& text) {
  absl::MutexLock lock(mu_);
  news_.add_notices(ValidUtf8(text));
}

void Reporter::Recording(const std::string& dtype, int64_t done, int64_t total) {
  absl::MutexLock lock(mu_);
  news_.mutable_recording()->set_dtype(dtype);
  news_.mutable_recording()->set_done(done);
  news_.mutable_recording()->set_total(total);
}

absl::Status Reporter::Flush() {
  absl::MutexLock lock(mu_);
  urgent_ = HasNews();
  const auto is_flushed = [this] { return !status_.ok() || (!HasNews() && !sending_); };
  mu_.Await(absl::Condition(&is_flushed));
  return status_;
}

void Reporter::Loop() {
  const auto must_wake = [this] { return urgent_ || closing_; };
  const auto has_news = [this] { return HasNews() || closing_; };
  for (absl::Time last_sent = SteadyNow();;) {
    v1::ReportProgressRequest request;
    {
      absl::MutexLock lock(mu_);
      mu_.AwaitWithTimeout(absl::Condition(&must_wake), last_sent + batch_time_ - SteadyNow());
      mu_.AwaitWithTimeout(absl::Condition(&has_news), last_sent + heartbeat_ - SteadyNow());
      if (closing_) return;
      request = TakeBatch();
      sending_ = true;
    }
    last_sent = SteadyNow();
    const absl::StatusOr<v1::ReportProgressResponse> response = client_.ReportProgress(request);
    if (!response.ok() || response->revoked()) revoked_ = true;
    if (response.ok() && response->yield()) should_yield_ = true;
    absl::MutexLock lock(mu_);
    sending_ = false;
    status_ = response.status();
    if (!status_.ok()) return;
  }
}

bool Reporter::HasNews() const {
  return !results_.empty() || !news_.started().empty() || !news_.notices().empty() ||
         news_.has_recording();
}

v1::ReportProgressRequest Reporter::TakeBatch() {
  constexpr size_t kBatchBytes = 1 << 20;
  v1::ReportProgressRequest request = std::exchange(news_, {});
  request.MergeFrom(heading_);
  for (size_t bytes = 0; !results_.empty() && bytes < kBatchBytes; results_.pop_front()) {
    bytes += results_.front().ByteSizeLong();
    *request.add_results() = std::move(results_.front());
  }
  urgent_ = !results_.empty();
  return request;
}

}  // namespace torchcts
