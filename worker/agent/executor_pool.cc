#include "worker/agent/executor_pool.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/status.h"

namespace torchcts {

absl::Status ExecutorPool::Warm() {
  if (!spare_) {
    ASSIGN_OR_RETURN(spare_, options_.spawn());
  }
  return absl::OkStatus();
}

void ExecutorPool::Clear() {
  Retire();
  spare_.reset();
  wants_spare_ = false;
  baseline_ = Baseline::kUnknown;
}

void ExecutorPool::BeginRun(const v1::RunSettings& settings, bool known_healthy) {
  constexpr int kDiagnosesOnCredit = 30;
  settings_ = settings;
  diagnosis_credit_ = kDiagnosesOnCredit * absl::Seconds(settings.shrink_seconds());
  baseline_ = known_healthy ? Baseline::kHealthy : Baseline::kUnknown;
  in_doubt_ = true;
  wants_spare_ = settings.executor_per_case();
  if (current_) Configure();
}

absl::StatusOr<Executor*> ExecutorPool::Get(Use use) {
  absl::Status status = Prepare(use);
  // A spare may have started while the device was busy or broken, and a reset may take a moment.
  if (hello_ && absl::IsFailedPrecondition(status)) {
    spare_.reset();
    wants_spare_ = false;
    status = Prepare(use);
  }
  RETURN_IF_ERROR(status);
  if (wants_spare_) Warm().IgnoreError();  // Start() finds that out again, and says so.
  return current_.get();
}

absl::StatusOr<Answer> ExecutorPool::Ask(Use use, const v1::ExecutorRequest& request,
                                         absl::Duration limit) {
  ASSIGN_OR_RETURN(Executor* const executor, Get(use));
  executor->Send(request);
  absl::StatusOr<Answer> answer = executor->Receive(limit);
  if (!answer.ok() || answer->demise) Discard();
  return answer;
}

void ExecutorPool::Discard() {
  Retire();
  in_doubt_ = true;
  wants_spare_ |= options_.slow_to_start;
}

void ExecutorPool::Retire() {
  current_.reset();
  history_.clear();
}

bool ExecutorPool::MoveToPython() {
  if (!options_.move_to_python()) return false;
  Retire();
  spare_.reset();
  return true;
}

void ExecutorPool::NoteFinished(const RunCase& request) {
  constexpr size_t kMaxHistory = 1024;  // Ten replays find the one to blame among them.
  history_.push_back(request);
  if (history_.size() > kMaxHistory) history_.pop_front();
}

absl::Duration ExecutorPool::trial_limit() const {
  constexpr double kDefaultSeconds = 120;
  const double seconds = settings_.trial_timeout_seconds();
  return absl::Seconds(seconds > 0 ? seconds : kDefaultSeconds);
}

absl::Status ExecutorPool::Prepare(Use use) {
  absl::Status status = current_ ? absl::OkStatus() : Start();
  if (status.ok() && use == Use::kDevice && in_doubt_ && baseline_ != Baseline::kUnhealthy) {
    status = CheckHealth();
  }
  if (!status.ok()) Retire();
  return status;
}

absl::Status ExecutorPool::Start() {
  absl::StatusOr<std::unique_ptr<Executor>> executor = std::move(spare_);
  if (*executor == nullptr) executor = options_.spawn();
  if (absl::IsCancelled(executor.status())) return executor.status();
  if (!executor.ok()) return absl::FailedPreconditionError(executor.status().message());
  current_ = *std::move(executor);

  ASSIGN_OR_RETURN(const Answer answer, current_->Receive(options_.startup_limit));
  RETURN_IF_ERROR(options_.check_unchanged());
  if (answer.demise) {
    return absl::FailedPreconditionError(
        absl::StrCat("the backend did not load: its process ", DescribeDemise(answer)));
  }
  if (answer.reply.has_fatal()) {
    refusal_ = answer.reply.fatal();
    return absl::FailedPreconditionError(refusal_.message());
  }
  if (!hello_) hello_ = answer.reply.hello();
  const v1::DeviceInfo& device = answer.reply.hello().device();
  if (device.device_name() != hello_->device().device_name()) {
    return absl::FailedPreconditionError(absl::StrCat("device ", hello_->device().device_name(),
                                                      " is gone; found ", device.device_name()));
  }
  if (device.executor_build() != hello_->device().executor_build() ||
      answer.reply.hello().corpus_dir() != hello_->corpus_dir()) {
    return absl::AbortedError("PyTorch or torchcts was rebuilt during the run");
  }
  Configure();
  return absl::OkStatus();
}

absl::Status ExecutorPool::CheckHealth() {
  constexpr absl::Duration kFirstCallAllowance = absl::Minutes(1);  // Some compile kernels then.
  v1::ExecutorRequest request;
  request.mutable_health_check();
  current_->Send(request);
  ASSIGN_OR_RETURN(const Answer answer,
                   current_->Receive(std::min(std::max(trial_limit(), kFirstCallAllowance),
                                              options_.startup_limit)));
  if (!answer.demise && answer.reply.health().problem().empty()) {
    baseline_ = Baseline::kHealthy;
    in_doubt_ = false;
    return absl::OkStatus();
  }
  const bool hung = answer.demise && answer.demise->death.timed_out();
  if (baseline_ == Baseline::kUnknown && !hung) {
    // A young backend may never pass. That is for its cases to show, and says nothing of a wedge.
    baseline_ = Baseline::kUnhealthy;
    Retire();
    return Start();
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the device is wedged: a new executor's health check ",
      answer.demise ? DescribeDemise(answer) : "failed: " + answer.reply.health().problem()));
}

void ExecutorPool::Configure() {
  v1::ExecutorRequest request;
  *request.mutable_configure() = settings_;
  current_->Send(request);
}

}  // namespace torchcts
