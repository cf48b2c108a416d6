// Submitting, watching and cancelling.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <google/protobuf/util/message_differencer.h>

#include "proto/shared/clock.h"
#include "proto/shared/log.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"
#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {
namespace {

// The run that this request made before. Empty if it is new.
absl::StatusOr<std::string> EarlierRun(Store& store, const std::string& owner,
                                       const v1::SubmitRunRequest& request) {
  ASSIGN_OR_RETURN(const auto run_id, store.FindRequest(owner, request.request_id()));
  if (!run_id) return "";
  ASSIGN_OR_RETURN(const StoredRun run, store.GetRun(*run_id));
  // The first try's own results may have changed those.
  google::protobuf::util::MessageDifferencer differencer;
  differencer.IgnoreField(
      v1::RunSpec::descriptor()->FindFieldByNumber(v1::RunSpec::kEarlierCrashesFieldNumber));
  if (differencer.Compare(run.spec, request.spec())) return *run_id;
  // Its verdict would be taken for that of something else.
  return absl::AlreadyExistsError(
      absl::StrCat("the request id ", Quoted(request.request_id()), " made run ", *run_id,
                   ", which has another manifest, wheel or flags; use a new --request-id"));
}

}  // namespace

absl::StatusOr<v1::SubmitRunResponse> Coordinator::SubmitRun(const Caller& caller,
                                                             const v1::SubmitRunRequest& request) {
  constexpr size_t kMaxRequestIdBytes = 256;
  RETURN_IF_ERROR(CheckProtocol("client", request.protocol()));
  if (request.request_id().empty() || request.request_id().size() > kMaxRequestIdBytes) {
    return absl::InvalidArgumentError(
        absl::StrCat("request_id must have 1 to ", kMaxRequestIdBytes, " bytes"));
  }
  const v1::RunSpec& spec = request.spec();
  const absl::StatusOr<RunRequest> checked = RunRequest::Make(spec);
  // A valid manifest that lets nothing run makes a run, which fails.
  if (!checked.ok() && !absl::IsFailedPrecondition(checked.status())) return checked.status();

  absl::MutexLock submitting(submitting_);
  v1::SubmitRunResponse response;
  ASSIGN_OR_RETURN(*response.mutable_run_id(), EarlierRun(store_, caller.name, request));
  if (!response.run_id().empty()) return response;
  {
    absl::MutexLock lock(mu_);
    const auto is_theirs = [&](const auto& entry) {
      return entry.second->submitted.owner() == caller.name;
    };
    if (std::ranges::count_if(runs_, is_theirs) >= options_.max_queued_runs) {
      return absl::ResourceExhaustedError(absl::StrCat(
          caller.name, " has ", options_.max_queued_runs,
          " unfinished runs, which is this coordinator's --max-queued-runs; wait, or cancel some"));
    }
  }
  if (spec.has_backend_wheel()) {
    ASSIGN_OR_RETURN(const bool known,
                     store_.UseFile(FileKind::kWheel, spec.backend_wheel().sha256()));
    if (!known) return absl::NotFoundError("the coordinator lacks the wheel; upload it first");
  }

  auto run = std::make_shared<Run>();
  run->id = RandomId();
  run->detached = request.detached();
  if (checked.ok()) run->request = *checked;
  v1::RunInfo& info = run->submitted;
  info.set_id(run->id);
  info.set_owner(caller.name);
  info.set_state(v1::RunInfo::STATE_QUEUED);
  info.set_priority(spec.priority());
  info.set_device(run->request.needs().device);
  info.set_description(run->request.Describe());
  *info.mutable_submit_time() = ToProto(absl::Now());
  RETURN_IF_ERROR(store_.AddRun({info, spec, run->detached}, request.request_id()));
  LogInfo(absl::StrCat("run ", run->id, " submitted by ", caller.name));

  absl::MutexLock lock(mu_);
  Admit(run);
  if (!checked.ok()) {
    v1::RunEnd end = MakeEnd(v1::RunEnd::OUTCOME_INVALID_REQUEST, checked.status().message());
    end.set_exit_code(kFailedExitCode);
    End(*run, std::move(end));
  }
  Advance(run);
  response.set_run_id(run->id);
  return response;
}

absl::Status Coordinator::WatchRun(const v1::WatchRunRequest& request,
                                   absl::FunctionRef<bool(const v1::WatchRunResponse&)> send,
                                   absl::FunctionRef<absl::Status()> check) {
  constexpr absl::Duration kCheckInterval = absl::Milliseconds(200);
  const bool brief = request.brief();
  RunPtr run;  // Null if it is over.
  {
    absl::MutexLock submitting(submitting_);  // Or a run that is only stored would seem over.
    absl::MutexLock lock(mu_);
    run = FindRun(request.run_id());
    if (run && request.after_sequence() > run->saved_sequence) {
      return absl::OutOfRangeError(
          "the store has less of the run than was sent before, as after a restore; watch it from "
          "the start");
    }
    if (run) ++run->watchers;
    if (run) run->brief_watchers += brief;
  }
  const absl::Cleanup detach = [&] {
    absl::MutexLock lock(mu_);
    if (run) run->brief_watchers -= brief;
    if (run && --run->watchers == 0) run->unwatched_since = options_.clock();
  };

  bool open = send({});
  Feed::Cursor cursor = {.sequence = std::max<int64_t>(request.after_sequence(), 0)};
  while (open) {
    const Feed::News news =
        run ? run->feed.Await(cursor, kCheckInterval) : Feed::News{.behind = true, .ended = true};
    RETURN_IF_ERROR(check());
    for (const auto& event : news.passing) {
      if (brief ? !event->has_started() : !event->has_status()) open = open && send(*event);
    }
    for (const EventPtr& logged : news.lasting) {
      if (!brief || logged->brief) open = open && send(brief ? *logged->brief : logged->event);
    }
    const int64_t before = cursor.sequence;
    if (news.behind) {
      ASSIGN_OR_RETURN(const auto events,
                       store_.ReadEvents(request.run_id(), cursor.sequence, brief));
      for (const v1::WatchRunResponse& event : events) open = open && send(event);
    }
    if (open && news.ended && cursor.sequence == before) return absl::OkStatus();
    if (stopping_) return absl::UnavailableError("the coordinator is stopping");
  }
  return absl::CancelledError("the watcher is gone");
}

absl::StatusOr<v1::CancelRunResponse> Coordinator::CancelRun(const Caller& caller,
                                                             const v1::CancelRunRequest& request) {
  Committed committed;
  {
    absl::MutexLock submitting(submitting_);
    ASSIGN_OR_RETURN(const StoredRun stored, store_.GetRun(request.run_id()));
    if (stored.info.owner() != caller.name && !caller.is_admin) {
      return absl::PermissionDeniedError(absl::StrCat("run ", request.run_id(), " is ",
                                                      stored.info.owner(),
                                                      "'s; only they or an admin may cancel it"));
    }
    absl::MutexLock lock(mu_);
    if (const RunPtr run = FindRun(request.run_id())) {
      End(*run, MakeEnd(v1::RunEnd::OUTCOME_CANCELLED,
                        absl::StrCat("the run was cancelled",
                                     caller.token_id.empty() ? "" : " by " + caller.name)));
      WakeWorkers();
    }
    committed = RequestCommit();
  }
  RETURN_IF_ERROR(committed.get());
  return v1::CancelRunResponse();
}

}  // namespace torchcts
