// How a worker joins, waits and leaves.
#include "worker/agent/agent.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <google/protobuf/util/message_differencer.h>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"

namespace torchcts {
namespace {

// Of a reason, for a list of workers. Ours comes first, and a traceback has its cause last.
std::string Gist(std::string_view reason) {
  constexpr size_t kHeadBytes = 300;
  constexpr size_t kTailBytes = 600;
  if (reason.size() <= kHeadBytes + kTailBytes) return ValidUtf8(reason);
  return TextHead(reason, kHeadBytes) + "\n" + TextTail(reason, kTailBytes);
}

}  // namespace

Agent::Agent(AgentOptions options)
    : options_(std::move(options)),
      bench_(options_.bench, [this] { return IsCancelled(); }),
      samples_(options_.bench.backend, pool_, [this] { return IsCancelled(); }),
      sites_(Interpreter(options_.bench.backend), [this] { return IsCancelled(); }) {}

Agent::Ending Agent::Serve() {
  const bool is_private = options_.bench.is_private;
  // gRPC starts while libtorch loads.
  absl::Status usable = is_private ? bench_.Preload() : absl::OkStatus();
  client_.emplace(options_.server);
  if (usable.ok()) usable = Join();
  SetIdle(true);

  v1::LeaseTaskRequest request;
  absl::Status accepted;
  while (usable.ok() && accepted.ok() && !interrupted_) {
    *request.mutable_worker() = worker_;
    request.mutable_kept_runs()->Assign(sites_.runs().begin(), sites_.runs().end());
    if (!run_id_.empty()) request.add_kept_runs(run_id_);
    const absl::StatusOr<v1::LeaseTaskResponse> response = client_->LeaseTask(request);
    accepted = response.status();
    if (!response.ok()) break;
    request.clear_wedged();
    absl::Status outcome;
    if (response->has_task()) {
      SetIdle(false);
      accepted = Work(response->task(), outcome);
      bench_.NoteHealth();
      revoked_ = false;
      SetIdle(true);
    }
    if (absl::IsFailedPrecondition(outcome) || absl::IsAborted(outcome)) {
      if (is_private) return GiveUpDevice(outcome.message());
      LogWarning(absl::StrCat("run ", response->task().run_id(), ": worker ", worker_.name(),
                              " hands its cases back: ", outcome.message()));
      run_id_.clear();
      bench_.EndRun();
      if (absl::IsAborted(outcome)) {
        usable = Join();
      } else {
        request.set_wedged(Gist(outcome.message()));
      }
    } else {
      usable = Heed(*response, request);
    }
  }
  if (!usable.ok()) return GiveUpDevice(usable.message());
  Ending ending;
  ending.reason.set_message(absl::StrCat("the coordinator refused: ", accepted.message()));
  return ending;
}

absl::Status Agent::Heed(const v1::LeaseTaskResponse& response, v1::LeaseTaskRequest& next) {
  for (const std::string& run_id : response.ended_runs()) {
    if (run_id == run_id_) {
      bench_.EndRun();
      run_id_.clear();
    }
    sites_.Remove(run_id);
  }
  const bool resumed = next.standing_by() && !response.quarantined();
  if (response.quarantined() && !next.standing_by()) {
    LogWarning(
        absl::StrCat("worker ", worker_.name(), " is quarantined until `torchcts workers resume`"));
  }
  next.set_standing_by(response.quarantined());
  if (next.epoch() != response.epoch() || resumed) {
    // A backend that did not load may have been mended in ways that its files do not show.
    const Backend& own = options_.bench.backend;
    const bool try_again = !worker_.problem().empty() && run_id_.empty() && next.epoch() != 0 &&
                           !(options_.allow_job_code && own.import.empty() && own.library.empty());
    if (bench_.IsStale() || try_again) RETURN_IF_ERROR(Join());
    next.set_epoch(response.epoch());
  }
  if (resumed && worker_.problem().empty()) {
    run_id_.clear();
    next.set_wedged(Gist(bench_.CheckHealth().message()));
  }
  return absl::OkStatus();
}

absl::Status Agent::Join() {
  const Backend& own = options_.bench.backend;
  const bool is_first = worker_.id().empty();
  run_id_.clear();
  v1::Worker worker;
  absl::StatusOr<v1::DeviceInfo> device = bench_.DescribeOwn();
  // The runs may bring the only backend there is. And a worker outlasts a broken build of its own.
  const bool needs_no_backend =
      options_.allow_job_code && own.import.empty() && own.library.empty() && own.device != "auto";
  if (!device.ok() && (needs_no_backend || !is_first)) {
    worker.set_problem(TextTail(device.status().message(), 1024));
    device =
        bench_.DescribeWithoutBackend(is_first ? own.device
                                               : absl::StrCat(worker_.device().device_name(), ":",
                                                              worker_.device().device_index()));
  }
  RETURN_IF_ERROR(device.status());

  worker.set_protocol(kProtocol);
  worker.set_id(worker_.id());
  worker.set_host(HostName());
  worker.set_name(!options_.name.empty() ? ValidUtf8(options_.name)
                                         : absl::StrCat(worker.host(), "/", device->device_name(),
                                                        ":", device->device_index()));
  worker.set_requested_device(ValidUtf8(own.device));
  *worker.mutable_device() = *device;
  worker.mutable_labels()->insert(options_.labels.begin(), options_.labels.end());
  worker.set_allows_job_code(options_.allow_job_code);
  worker.set_allows_recordings(AllowsRecordings());
  if (google::protobuf::util::MessageDifferencer::Equals(worker, worker_)) return absl::OkStatus();

  if (!is_first) {
    v1::LeaveRequest request;
    *request.mutable_worker() = worker_;
    request.set_problem("its backend or PyTorch changed");
    client_->Leave(request);
  }
  worker.set_id(RandomId());
  LogInfo(absl::StrFormat(
      "worker %s is ready: PyTorch %s%s%s", worker.name(), device->pytorch_version(),
      worker.problem().empty() ? "" : ", but with no backend of its own: ", worker.problem()));
  absl::MutexLock lock(mu_);
  worker_ = std::move(worker);
  return absl::OkStatus();
}

void Agent::Leave(const std::string& problem) {
  DeleteFiles();
  absl::MutexLock lock(mu_);
  if (worker_.id().empty()) return;
  v1::LeaveRequest request;
  *request.mutable_worker() = worker_;
  request.set_problem(problem);
  client_->Leave(request);
}

absl::Duration Agent::IdleTime() const {
  absl::MutexLock lock(mu_);
  return idle_since_ ? SteadyNow() - *idle_since_ : absl::ZeroDuration();
}

void Agent::SetIdle(bool idle) {
  absl::MutexLock lock(mu_);
  idle_since_ = idle ? std::optional(SteadyNow()) : std::nullopt;
}

Agent::Ending Agent::GiveUpDevice(std::string_view problem) {
  Ending ending = {.device_unusable = true, .reason = pool_.refusal()};
  ending.reason.set_message(TextHead(problem, kMaxProblemBytes));
  return ending;
}

}  // namespace torchcts
