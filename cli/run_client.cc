#include "cli/run_client.h"

#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>
#include <grpcpp/client_context.h>

#include <thread>

#include "proto/rpc/channel.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "proto/shared/version.h"
#include "torchcts/v1/run_service.grpc.pb.h"

namespace torchcts {
namespace {

// Long enough for a coordinator to be restarted.
constexpr absl::Duration kReconnectLimit = absl::Minutes(2);
constexpr absl::Duration kRetryPause = absl::Milliseconds(100);
constexpr absl::Duration kSubmitLimit = absl::Seconds(30);
constexpr absl::Duration kCancelLimit = absl::Seconds(5);

// A coordinator that shuts down cancels its calls.
bool IsPassing(const absl::Status& status) {
  return absl::IsUnavailable(status) || absl::IsCancelled(status) ||
         absl::IsDeadlineExceeded(status);
}

}  // namespace

class RunClient::Follower {
 public:
  Follower(Address address, absl::Duration connect_limit, v1::RunSpec spec, Inbox& inbox)
      : address_(std::move(address)), inbox_(inbox) {
    submission_.set_protocol(kProtocol);
    submission_.set_request_id(RandomId());
    *submission_.mutable_spec() = std::move(spec);
    thread_ = std::thread([this, connect_limit] {
      if (absl::Status status = Follow(connect_limit); !status.ok()) inbox_.Put(RunLost{status});
    });
  }

  ~Follower() {
    {
      const absl::MutexLock lock(mutex_);
      stop_.Notify();
      if (call_ != nullptr) call_->TryCancel();
    }
    thread_.join();
  }

  bool Cancel() {
    if (!submitted_.HasBeenNotified()) return false;
    v1::CancelRunRequest request;
    request.set_run_id(run_id_);
    v1::CancelRunResponse response;
    grpc::ClientContext context;
    context.set_deadline(absl::ToChronoTime(absl::Now() + kCancelLimit));
    return stub_->CancelRun(&context, request, &response).ok();
  }

 private:
  absl::Status Follow(absl::Duration connect_limit) {
    stub_ = v1::RunService::NewStub(MakeChannel(address_));
    const absl::Time deadline = absl::Now() + connect_limit;
    while (!AwaitListener(address_, kRetryPause)) {
      if (stop_.HasBeenNotified() || absl::Now() > deadline) {
        return absl::UnavailableError(
            absl::StrCat("no coordinator listens at ", address_.ToString(),
                         "; start `torchctsd --listen ADDRESS --data-dir DIR`, or leave out "
                         "--server and TORCHCTS_SERVER for a private one"));
      }
    }
    RETURN_IF_ERROR(Persist(&Follower::Submit));
    submitted_.Notify();
    return Persist(&Follower::Watch);
  }

  absl::Status Submit(grpc::ClientContext& context) {
    context.set_deadline(absl::ToChronoTime(absl::Now() + kSubmitLimit));
    v1::SubmitRunResponse response;
    RETURN_IF_ERROR(FromGrpc(stub_->SubmitRun(&context, submission_, &response)));
    run_id_ = response.run_id();
    return absl::OkStatus();
  }

  absl::Status Watch(grpc::ClientContext& context) {
    v1::WatchRunRequest request;
    request.set_run_id(run_id_);
    request.set_after_sequence(sequence_);
    const auto stream = stub_->WatchRun(&context, request);
    bool ended = false;
    for (v1::WatchRunResponse event; stream->Read(&event); event = {}) {
      lost_since_.reset();
      if (event.sequence() != 0 && event.sequence() <= sequence_) continue;
      sequence_ = std::max(sequence_, event.sequence());
      ended = ended || event.has_end();
      inbox_.Put(std::move(event));
    }
    absl::Status status = FromGrpc(stream->Finish());
    if (ended) return absl::OkStatus();
    if (status.ok()) return absl::UnavailableError("the stream closed before the run's end");
    if (IsPassing(status)) return status;
    return absl::InternalError(absl::StrCat("cannot follow the run: ", status.message()));
  }

  // Repeats a call while the coordinator is out of reach.
  absl::Status Persist(absl::Status (Follower::*call)(grpc::ClientContext&)) {
    lost_since_.reset();
    while (true) {
      grpc::ClientContext context;
      if (!SetCall(&context)) return absl::CancelledError();
      absl::Status status = (this->*call)(context);
      if (!SetCall(nullptr) || !IsPassing(status)) return status;
      if (!lost_since_) {
        lost_since_ = absl::Now();
        v1::WatchRunResponse event;
        event.mutable_activity()->set_notice(true);
        event.mutable_activity()->set_text("Lost the coordinator; trying to reach it again.");
        inbox_.Put(std::move(event));
      }
      if (absl::Now() - *lost_since_ > kReconnectLimit) {
        return absl::UnavailableError(
            absl::StrCat("the coordinator at ", address_.ToString(), " has been out of reach for ",
                         absl::FormatDuration(kReconnectLimit), ": ", status.message()));
      }
      stop_.WaitForNotificationWithTimeout(kRetryPause);
    }
  }

  // False once we are to stop.
  bool SetCall(grpc::ClientContext* context) {
    const absl::MutexLock lock(mutex_);
    call_ = stop_.HasBeenNotified() ? nullptr : context;
    return !stop_.HasBeenNotified();
  }

  const Address address_;
  Inbox& inbox_;
  v1::SubmitRunRequest submission_;
  absl::Notification stop_;

  // Fixed once `submitted_` is notified.
  std::unique_ptr<v1::RunService::Stub> stub_;
  std::string run_id_;
  absl::Notification submitted_;

  // The thread's own.
  int64_t sequence_ = 0;
  std::optional<absl::Time> lost_since_;

  absl::Mutex mutex_;
  grpc::ClientContext* call_ ABSL_GUARDED_BY(mutex_) = nullptr;
  std::thread thread_;
};

RunClient::RunClient(const Address& address, absl::Duration connect_limit, v1::RunSpec spec,
                     Inbox& inbox)
    : follower_(std::make_unique<Follower>(address, connect_limit, std::move(spec), inbox)) {}

RunClient::~RunClient() = default;

bool RunClient::Cancel() { return follower_->Cancel(); }

}  // namespace torchcts
