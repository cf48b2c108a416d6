#include "cli/lab.h"

#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <fstream>

#include "proto/shared/clock.h"
#include "server/manifest/names.h"

namespace torchcts {

Lab::Lab(const Endpoint& endpoint, Patience patience, Notice notice)
    : connection_(endpoint), patience_(patience), notice_(std::move(notice)) {}

absl::StatusOr<std::unique_ptr<Lab>> Lab::Open(const std::string& server, Notice notice) {
  if (server.empty()) {
    return absl::InvalidArgumentError(
        "this needs a coordinator; give --server, or set TORCHCTS_SERVER");
  }
  ASSIGN_OR_RETURN(const Endpoint endpoint, FindEndpoint(server));
  Patience patience;
  if (const char* text = std::getenv("TORCHCTS_SERVER_TIMEOUT"); text != nullptr && *text != '\0') {
    double seconds = 0;
    if (!absl::SimpleAtod(text, &seconds) || !(seconds > 0)) {
      return absl::InvalidArgumentError(absl::StrCat("TORCHCTS_SERVER_TIMEOUT is ", Quoted(text),
                                                     ", and must be a number of seconds above 0"));
    }
    patience = {absl::Seconds(seconds), absl::Seconds(seconds)};
  }
  return std::make_unique<Lab>(endpoint, patience, std::move(notice));
}

absl::Status Lab::Persist(absl::FunctionRef<absl::Status()> call) {
  constexpr absl::Duration kPause = absl::Milliseconds(100);
  const Address& address = connection_.address();
  for (lost_since_.reset();;) {
    const bool listens = reached_ || AwaitListener(address, kPause);
    absl::Status status = listens ? call() : absl::UnavailableError("nothing listens there");
    if (closed_.HasBeenNotified()) return status;
    if (!MayPass(status)) {
      reached_ = true;
      return status;
    }
    if (!lost_since_ && reached_) {
      notice_(absl::StrCat("Lost the coordinator, or it cannot serve just now; trying again (",
                           status.message(), ")"));
    }
    if (!lost_since_) lost_since_ = SteadyNow();
    const absl::Duration limit = reached_ ? patience_.later : patience_.at_first;
    if (SteadyNow() - *lost_since_ > limit) {
      return absl::UnavailableError(absl::StrCat(
          "no coordinator has served at ", address.ToString(), " for ", absl::FormatDuration(limit),
          " (", ExplainFailure(status),
          "). Start `torchctsd` there, or raise TORCHCTS_SERVER_TIMEOUT; with no --server and no "
          "TORCHCTS_SERVER, a run starts its own"));
    }
    if (listens) closed_.WaitForNotificationWithTimeout(kPause);
  }
}

absl::StatusOr<std::string> Lab::Submit(const Submission& submission) {
  // A call that writes nothing, so that a full disk is not taken for a coordinator that is not
  // there.
  v1::ListRunsRequest greeting;
  greeting.set_page_size(1);
  if (const absl::Status met = Ask<v1::ListRunsResponse>(greeting).status(); MayPass(met))
    return met;
  absl::StatusOr<v1::SubmitRunResponse> response = Ask<v1::SubmitRunResponse>(submission.request);
  if (absl::IsNotFound(response.status()) && !submission.wheel.empty()) {
    RETURN_IF_ERROR(Persist([&] { return UploadWheel(submission); }));
    response = Ask<v1::SubmitRunResponse>(submission.request);
  }
  RETURN_IF_ERROR(response.status());
  return response->run_id();
}

absl::Status Lab::UploadWheel(const Submission& submission) {
  constexpr std::streamsize kPartBytes = 1 << 20;
  std::ifstream file(submission.wheel, std::ios::binary);
  std::error_code error;
  v1::UploadWheelRequest request;
  request.set_sha256(submission.request.spec().backend_wheel().sha256());
  request.set_size(static_cast<int64_t>(std::filesystem::file_size(submission.wheel, error)));
  if (error) return absl::InvalidArgumentError(submission.wheel.string() + ": " + error.message());
  std::string& part = *request.mutable_data();
  const auto fill = [&] {
    part.resize(kPartBytes);
    part.resize(file.read(part.data(), kPartBytes).gcount());
    return !part.empty();
  };
  v1::UploadWheelResponse response;
  return connection_.Upload(request, fill, response);
}

absl::Status Lab::Watch(v1::WatchRunRequest request,
                        absl::FunctionRef<void(v1::WatchRunResponse&)> on_event) {
  bool ended = false;
  return Persist([&] {
    v1::WatchRunResponse event;
    const absl::Status status = connection_.Download(v1::WatchRunRequest(request), event, [&] {
      reached_ = true;
      lost_since_.reset();
      const bool is_repeat = event.sequence() != 0 && event.sequence() <= request.after_sequence();
      if (is_repeat || event.event_case() == v1::WatchRunResponse::EVENT_NOT_SET) {
        return absl::OkStatus();
      }
      request.set_after_sequence(std::max(request.after_sequence(), event.sequence()));
      ended |= event.has_end();
      on_event(event);
      return absl::OkStatus();
    });
    if (ended) return absl::OkStatus();
    if (!status.ok()) return status;
    return absl::OutOfRangeError(
        "the coordinator has less of the run than it sent before, as after a restore; `torchcts "
        "fetch` gets what it has");
  });
}

void Lab::Close() {
  closed_.Notify();
  connection_.Close();
}

}  // namespace torchcts
