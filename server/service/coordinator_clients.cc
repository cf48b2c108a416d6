// The coordinator's side of RunService.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>

#include "proto/shared/log.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {

absl::StatusOr<v1::SubmitRunResponse> Coordinator::SubmitRun(const v1::SubmitRunRequest& request) {
  constexpr size_t kMaxRequestIdBytes = 256;
  RETURN_IF_ERROR(CheckProtocol("client", request.protocol()));
  if (request.request_id().empty() || request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("request_id must have 1 to ", kMaxRequestIdBytes, " bytes"));
  }
  const absl::StatusOr<RunRequest> checked = RunRequest::Make(request.spec());
  // A valid manifest that lets nothing run makes a run, which fails.
  if (!checked.ok() && !absl::IsFailedPrecondition(checked.status())) return checked.status();

  absl::MutexLock lock(mu_);
  v1::SubmitRunResponse response;
  ASSIGN_OR_RETURN(const auto earlier, store_.FindRequest(request.request_id()));
  response.set_run_id(earlier.value_or(RandomId()));
  if (earlier) return response;

  RETURN_IF_ERROR(store_.AddRun(response.run_id(), request.request_id(), request.spec()));
  auto run = std::make_shared<Run>();
  run->id = response.run_id();
  if (checked.ok()) run->request = *checked;
  Admit(run);
  LogInfo(absl::StrCat("run ", run->id, " submitted"));
  if (!checked.ok()) {
    v1::RunEnd end = MakeEnd(v1::RunEnd::OUTCOME_INVALID_REQUEST, checked.status().message());
    end.set_exit_code(kFailedExitCode);
    End(*run, std::move(end));
  }
  Advance(run).IgnoreError();  // The run itself is stored; Tick() saves the rest.
  return response;
}

absl::Status Coordinator::WatchRun(const v1::WatchRunRequest& request,
                                   absl::FunctionRef<bool(const v1::WatchRunResponse&)> send,
                                   absl::FunctionRef<bool()> is_cancelled) {
  constexpr absl::Duration kCheckInterval = absl::Milliseconds(200);
  RunPtr run;  // Null if it is over.
  {
    absl::MutexLock lock(mu_);
    run = FindRun(request.run_id());
    if (run) ++run->watchers;
  }
  const absl::Cleanup detach = [&] {
    absl::MutexLock lock(mu_);
    if (run && --run->watchers == 0) run->unwatched_since = options_.clock();
  };

  absl::Status gone = absl::CancelledError("the watcher is gone");
  for (Feed::Cursor cursor = {.sequence = request.after_sequence()}; !is_cancelled();) {
    const Feed::News news =
        run ? run->feed.Await(cursor, kCheckInterval) : Feed::News{.ended = true};
    for (const v1::WatchRunResponse& event : news.passing) {
      if (!send(event)) return gone;
    }
    ASSIGN_OR_RETURN(const auto events, store_.ReadEvents(request.run_id(), cursor.sequence));
    if (news.ended && events.empty()) return absl::OkStatus();
    for (const v1::WatchRunResponse& event : events) {
      if (!send(event)) return gone;
      if (event.has_end()) return absl::OkStatus();
      cursor.sequence = event.sequence();
    }
    absl::MutexLock lock(mu_);
    if (stopping_) return absl::UnavailableError("the coordinator is stopping");
  }
  return gone;
}

absl::StatusOr<v1::CancelRunResponse> Coordinator::CancelRun(const v1::CancelRunRequest& request) {
  absl::MutexLock lock(mu_);
  if (const RunPtr run = FindRun(request.run_id())) {
    End(*run, MakeEnd(v1::RunEnd::OUTCOME_CANCELLED, "the run was cancelled"));
    RETURN_IF_ERROR(Advance(run));
  } else {
    RETURN_IF_ERROR(store_.CheckRun(request.run_id()));
  }
  return v1::CancelRunResponse();
}

}  // namespace torchcts
