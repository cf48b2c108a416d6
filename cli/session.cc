#include "cli/session.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>
#include <thread>
#include <utility>

#include "cli/exit_code.h"
#include "cli/inbox.h"
#include "cli/interrupts.h"
#include "cli/run_client.h"
#include "proto/shared/clock.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"

namespace torchcts {
namespace {

constexpr absl::Duration kTick = absl::Milliseconds(100);
constexpr absl::Duration kPrivateStartLimit = absl::Seconds(60);
// How long the results that were under way may take to arrive after a cancellation.
constexpr absl::Duration kDrainLimit = absl::Seconds(10);
constexpr absl::Duration kShortRun = absl::Milliseconds(500);
// Above the number that one case may lose before the coordinator blames it.
constexpr int kMaxReplacedWorkers = 32;

Ending MakeEnding(v1::RunEnd::Outcome outcome, int exit_code, std::string_view message) {
  Ending ending;
  ending.end.set_outcome(outcome);
  ending.end.set_exit_code(exit_code);
  ending.end.set_message(ValidUtf8(message));
  return ending;
}

Ending EndingFor(const absl::Status& status) {
  if (absl::IsInvalidArgument(status) || absl::IsAlreadyExists(status) ||
      absl::IsUnauthenticated(status) || absl::IsPermissionDenied(status)) {
    return MakeEnding(v1::RunEnd::OUTCOME_INVALID_REQUEST, kExitRunUsage, status.message());
  }
  if (absl::IsFailedPrecondition(status)) {
    return MakeEnding(v1::RunEnd::OUTCOME_INVALID_REQUEST, kExitFailed, status.message());
  }
  return MakeEnding(v1::RunEnd::OUTCOME_INTERNAL_ERROR, kExitInternal, status.message());
}

class Session {
 public:
  Session(const ServiceOptions& options, Console& console, RunObserver& observer)
      : options_(options), console_(console), observer_(observer) {}

  ~Session() {
    inbox_->Close();
    client_.reset();
    console_.ClearStatus();
  }

  Ending Run(Errand errand) {
    is_bystander_ = std::holds_alternative<v1::WatchRunRequest>(errand);
    std::optional<InterruptHandler> interrupts;
    if (!is_bystander_) interrupts.emplace([inbox = inbox_] { inbox->Put(Interrupted{}); });
    if (const absl::Status status = Start(std::move(errand)); !status.ok()) return Fail(status);
    while (!ended_) {
      if (std::optional<News> news = inbox_->Take(kTick)) {
        std::visit([this](auto& item) { On(item); }, *news);
      }
      const absl::Time now = absl::Now();
      ended_ = ended_ || now > drain_deadline_;
      if (!ended_) Tick(now);
    }
    return *std::move(ending_);
  }

  // Why it ended before the coordinator said so.
  const absl::Status& failure() const { return failure_; }

 private:
  Ending Fail(const absl::Status& status) {
    failure_.Update(status);
    return EndingFor(status);
  }

  absl::Status Start(Errand errand) {
    const Lab::Notice notice = [inbox = inbox_](const std::string& text) {
      v1::WatchRunResponse event;
      event.mutable_activity()->set_notice(true);
      event.mutable_activity()->set_text(text);
      inbox->Put(std::move(event));
    };
    if (!options_.server.empty()) {
      ASSIGN_OR_RETURN(std::unique_ptr<Lab> lab, Lab::Open(options_.server, notice));
      client_.emplace(std::move(lab), std::move(errand), *inbox_);
      return absl::OkStatus();
    }
    absl::StatusOr<std::unique_ptr<PrivateService>> service = PrivateService::Start(inbox_);
    absl::Status status = service.status();
    if (status.ok()) service_ = *std::move(service);
    for (; status.ok() && live_workers_ < options_.workers; ++live_workers_) {
      status = service_->AddWorker(options_.worker);
    }
    if (!status.ok()) return absl::InternalError(status.message());
    client_.emplace(std::make_unique<Lab>(Endpoint{service_->address()},
                                          Lab::Patience{.at_first = kPrivateStartLimit}, notice),
                    std::move(errand), *inbox_);
    return absl::OkStatus();
  }

  void Tick(absl::Time now) {
    observer_.OnTick(now);
    if (service_ && !ending_ && now > late_workers_due_) {
      late_workers_due_ = absl::InfiniteFuture();
      for (int i = 0; i < options_.late_workers; ++i) {
        live_workers_ += service_->AddWorker(options_.worker).ok() ? 1 : 0;
      }
    }
    if (options_.is_outdated && options_.is_outdated()) {
      Stop(MakeEnding(v1::RunEnd::OUTCOME_CANCELLED, kExitInterrupted,
                      "the run was cancelled, since a watched file changed"));
    }
    if (!activity_.text().empty()) {
      const double share = activity_.total() > 0 ? static_cast<double>(activity_.done()) /
                                                       static_cast<double>(activity_.total())
                                                 : -1;
      return console_.ShowStatus(activity_.text(), share, now);
    }
    double share = -1;
    const std::string progress = observer_.Progress(now, share);
    if (!progress.empty()) console_.ShowStatus(progress, share, now, observer_.Details());
  }

  // Ends the run for a reason of our own, once the results so far are in.
  void Stop(Ending ending) {
    if (ending_) return;
    ending_ = std::move(ending);
    ended_ = !client_->Cancel();
    drain_deadline_ = absl::Now() + kDrainLimit;
  }

  void On(v1::WatchRunResponse& event) {
    if (event.has_activity() && event.activity().notice()) {
      return console_.Print(event.activity().text(), Color::kYellow);
    }
    if (event.has_device() && !std::exchange(has_device_, true)) {
      late_workers_due_ = absl::Now() + kShortRun;
    }
    // A status says no more than an activity does, until cases run.
    const bool is_news =
        !event.has_status() || (event.status().workers() > 0 && event.status().cases() > 0);
    if (is_news && (has_device_ || !building_)) activity_ = event.activity();
    const absl::Time time =
        is_bystander_ && event.has_time() ? FromProto(event.time()) : absl::Now();
    for (const std::string& notice : event.plan_summary().notices()) {
      console_.Print(absl::StrCat("warning: ", notice), Color::kYellow);
    }
    if (event.has_end()) {
      // A run that ended by itself before our cancellation reached it keeps its own verdict.
      const bool cancelled = event.end().outcome() == v1::RunEnd::OUTCOME_CANCELLED;
      if (!ending_ || (!cancelled && !observer_failed_))
        ending_ = {.end = event.end(), .time = time};
      ended_ = true;
    } else if (!observer_failed_) {
      const absl::Status status = observer_.OnEvent(event, time);
      observer_failed_ = !status.ok();
      if (observer_failed_) Stop(Fail(status));
    }
  }

  void On(const RunLost& lost) {
    if (!ending_) ending_ = Fail(lost.why);
    ended_ = true;
  }

  void On(const Submitted& run) {
    if (options_.server.empty()) return;
    console_.Print(absl::StrCat("Run ", run.run_id, " on ", options_.server));
    observer_.OnSubmitted(run.run_id);
  }

  void On(const WorkerGone& gone) {
    if (ending_) return;
    if (gone.killed && has_device_ && replaced_workers_++ < kMaxReplacedWorkers &&
        service_->AddWorker(options_.worker).ok()) {
      return console_.Print(absl::StrCat("Starting a new worker: ", gone.why.message()),
                            Color::kYellow);
    }
    // After one failed build, each other worker would only repeat it.
    if (--live_workers_ > 0 && (has_device_ || !building_)) {
      // Said only if the run gets along without it: as a rule all fail alike.
      if (has_device_) console_.Print("Lost a worker: " + gone.why.message(), Color::kYellow);
      return;
    }
    Ending ending =
        MakeEnding(v1::RunEnd::OUTCOME_DEVICE_UNUSABLE, kExitDeviceUnusable, gone.why.message());
    ending.device_choices = {gone.why.device_choices().begin(), gone.why.device_choices().end()};
    Stop(std::move(ending));
  }

  void On(const Building& news) {
    // Of several workers one builds, and the rest only wait.
    if (has_device_ || (building_ && news.activity.total() == 0)) return;
    building_ = true;
    activity_ = news.activity;
  }

  void On(const Interrupted&) {
    console_.Print("Cancelling. Press Ctrl-C again to quit without the results so far.",
                   Color::kYellow);
    Stop(MakeEnding(v1::RunEnd::OUTCOME_CANCELLED, kExitInterrupted, "the run was interrupted"));
  }

  const ServiceOptions& options_;
  Console& console_;
  RunObserver& observer_;
  const std::shared_ptr<Inbox> inbox_ = std::make_shared<Inbox>();
  std::unique_ptr<PrivateService> service_;
  std::optional<RunClient> client_;

  v1::WatchRunResponse::Activity activity_;
  bool is_bystander_ = false;
  absl::Status failure_;
  bool has_device_ = false;
  bool building_ = false;
  bool observer_failed_ = false;
  int live_workers_ = 0;
  int replaced_workers_ = 0;
  std::optional<Ending> ending_;
  absl::Time late_workers_due_ = absl::InfiniteFuture();
  absl::Time drain_deadline_ = absl::InfiniteFuture();
  bool ended_ = false;
};

}  // namespace

Ending CarryOut(const v1::RunSpec& spec, const ServiceOptions& service, Console& console,
                RunObserver& observer) {
  return Session(service, console, observer).Run(MakeSubmission(spec, service));
}

absl::StatusOr<Ending> Follow(const v1::WatchRunRequest& request, const std::string& server,
                              Console& console, RunObserver& observer) {
  const ServiceOptions service = {.server = server};
  Session session(service, console, observer);
  Ending ending = session.Run(request);
  RETURN_IF_ERROR(session.failure());
  return ending;
}

Submission MakeSubmission(const v1::RunSpec& spec, const ServiceOptions& service) {
  Submission submission = {.wheel = service.wheel};
  submission.request.set_protocol(kProtocol);
  submission.request.set_request_id(service.request_id.empty() ? RandomId()
                                                               : ValidUtf8(service.request_id));
  *submission.request.mutable_spec() = spec;
  return submission;
}

int DefaultCpuWorkers() {
  return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, 8);
}

}  // namespace torchcts
