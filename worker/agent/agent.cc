#include "worker/agent/agent.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <array>

#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "worker/agent/child_executor.h"
#include "worker/agent/shard_runner.h"

namespace torchcts {
namespace {

using Use = ExecutorPool::Use;

constexpr size_t kMaxProblemBytes = 16 << 10;

std::string HostName() {
  std::array<char, 256> name{};
  gethostname(name.data(), name.size() - 1);
  return ValidUtf8(name.data());
}

}  // namespace

Agent::Agent(AgentOptions options)
    : options_(std::move(options)),
      pool_({.spawn = [this] { return Spawn(); },
             .startup_limit = options_.startup_limit,
             .slow_to_start = NeedsPythonHost(options_.backend)}),
      samples_(options_.backend, pool_, [this] { return IsCancelled(); }) {}

absl::StatusOr<std::unique_ptr<Executor>> Agent::Spawn() {
  const auto cancelled = [this] { return IsCancelled(); };
  ExecutorLibrary library;
  if (NeedsPythonHost(options_.backend)) {
    if (!torch_) {
      ASSIGN_OR_RETURN(torch_, LocateTorch(Interpreter(options_.backend)));
    }
    // Each time, since an executor must never be loaded into a PyTorch that was rebuilt under it.
    ASSIGN_OR_RETURN(library, EnsureExecutor(*torch_, {options_.on_build_progress, cancelled}));
  }
  return SpawnExecutor(ExecutorCommand(options_.backend, library), cancelled);
}

Agent::Ending Agent::Serve() {
  // gRPC starts while libtorch loads.
  if (const absl::Status spawned = pool_.Warm(); !spawned.ok()) {
    return GiveUpDevice(spawned.message());
  }
  client_.emplace(options_.server);
  if (const absl::Status started = pool_.Get(Use::kHost).status(); !started.ok()) {
    return GiveUpDevice(started.message());
  }
  Introduce();

  v1::LeaseTaskRequest request;
  *request.mutable_worker() = worker_;
  absl::Status accepted;
  while (accepted.ok() && !interrupted_) {
    const absl::StatusOr<v1::LeaseTaskResponse> response = client_->LeaseTask(request);
    accepted = response.status();
    if (!response.ok() || !response->has_task()) continue;
    absl::Status outcome;
    accepted = Work(response->task(), outcome);
    if (absl::IsFailedPrecondition(outcome)) return GiveUpDevice(outcome.message());
  }
  Ending ending;
  ending.reason.set_message(absl::StrCat("the coordinator refused: ", accepted.message()));
  return ending;
}

void Agent::Leave(const std::string& problem) {
  if (!joined_.HasBeenNotified()) return;
  v1::LeaveRequest request;
  *request.mutable_worker() = worker_;
  request.set_problem(problem);
  client_->Leave(request);
}

void Agent::Introduce() {
  const std::string host = HostName();
  worker_.set_protocol(kProtocol);
  worker_.set_id(RandomId());
  worker_.set_name(absl::StrCat(host, "/", getpid()));
  worker_.set_requested_device(ValidUtf8(options_.backend.device));
  v1::DeviceInfo& device = *worker_.mutable_device() = pool_.hello().device();
  device.set_hardware_key(HardwareKey(device, host, SystemMemoryBytes()));
  device.set_backend_import(ValidUtf8(options_.backend.import));
  device.set_backend_library(ValidUtf8(options_.backend.library));
  joined_.Notify();
  LogInfo(absl::StrFormat("worker %s is ready: device %s:%d, PyTorch %s", worker_.name(),
                          device.device_name(), device.device_index(), device.pytorch_version()));
}

Agent::Ending Agent::GiveUpDevice(std::string_view problem) {
  Ending ending = {.device_unusable = true, .reason = pool_.refusal()};
  ending.reason.set_message(TextHead(problem, kMaxProblemBytes));
  return ending;
}

absl::Status Agent::Work(const v1::Task& task, absl::Status& outcome) {
  LogDebug(absl::StrFormat("run %s: lease %d, %d cases", task.run_id(), task.lease_id(),
                           task.shard().cases_size()));
  revoked_ = false;
  Reporter reporter(*client_, worker_, task, revoked_);
  if (task.run_id() != run_id_) {
    LogInfo(absl::StrCat("working on run ", task.run_id()));
    pool_.BeginRun(task.settings(), /*keep=*/options_.is_private && run_id_.empty());
    run_id_ = task.run_id();
    verified_.clear();
  }

  v1::FinishTaskRequest finish;
  absl::StatusOr<v1::PackedCatalog> catalog;
  if (task.has_probe()) {
    outcome = Probe(task.probe(), finish);
  } else if (task.has_prepare()) {
    catalog = Prepare(task.prepare(), reporter, finish);
    outcome = catalog.status();
  } else {
    outcome = RunCases(task.shard(), reporter);
  }
  RETURN_IF_ERROR(reporter.Flush());

  if (absl::IsCancelled(outcome) || absl::IsFailedPrecondition(outcome)) return absl::OkStatus();
  if (!outcome.ok()) finish.set_problem(TextHead(outcome.message(), kMaxProblemBytes));
  if (finish.outcome_case() == v1::FinishTaskRequest::OUTCOME_NOT_SET) return absl::OkStatus();
  *finish.mutable_worker() = worker_;
  finish.set_lease_id(task.lease_id());
  ASSIGN_OR_RETURN(const v1::FinishTaskResponse response, client_->FinishTask(finish));
  if (!response.catalog_wanted() || !catalog.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(client_->UploadCatalog(*catalog));
  return client_->FinishTask(finish).status();
}

absl::Status Agent::Probe(const v1::Task::Probe& task, v1::FinishTaskRequest& finish) {
  constexpr size_t kMaxNoteBytes = 2048;
  v1::ExecutorRequest request;
  *request.mutable_probe()->mutable_dtypes() = task.dtypes();
  request.mutable_probe()->set_thorough(task.thorough());
  auto& probes = *finish.mutable_probed()->mutable_probes();
  for (bool again = true; again;) {
    ASSIGN_OR_RETURN(const Answer answer, pool_.Ask(Use::kDevice, request, pool_.trial_limit()));
    probes.MergeFrom(answer.reply.probes().probes());
    if (!answer.demise) break;
    // The executor names each probe as a trial: "KIND NAME".
    const std::string& name = answer.demise->trial;
    const size_t space = name.find(' ');
    const bool named =
        space != std::string::npos && !std::ranges::count(request.probe().skip(), name);
    v1::Probe& probe = *probes.Add();
    probe.set_kind(named ? name.substr(0, space) : "capability");
    probe.set_name(named ? name.substr(space + 1) : "probes");
    probe.set_error_type(answer.demise->death.timed_out() ? "TimeoutError" : "ProcessCrash");
    probe.set_note(absl::StrCat("the executor ", DescribeDemise(answer)));
    request.mutable_probe()->add_skip(name);
    again = named && task.thorough();  // A run does not wait for mere diagnostics.
  }
  for (v1::Probe& probe : probes) {
    probe.set_note(TextHead(probe.note(), kMaxNoteBytes));
    // What failed may have left the process broken, and a probe must not change a result.
    if (!probe.ok()) pool_.Retire();
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::PackedCatalog> Agent::Prepare(const v1::Task::Prepare& task, Reporter& reporter,
                                                 v1::FinishTaskRequest& finish) {
  ASSIGN_OR_RETURN(const std::string digest,
                   samples_.EnsureCorpus(task.dtype(), task.force(), reporter));
  verified_[task.dtype()] = digest;
  ASSIGN_OR_RETURN(v1::PackedCatalog catalog, samples_.GetCatalog(task.dtype(), digest));
  finish.mutable_prepared()->set_corpus_digest(digest);
  finish.mutable_prepared()->set_catalog_digest(catalog.digest());
  return catalog;
}

absl::Status Agent::RunCases(const v1::Task::Shard& shard, Reporter& reporter) {
  for (const auto& [dtype, wanted] : shard.corpus_digests()) {
    if (!verified_.contains(dtype)) {
      ASSIGN_OR_RETURN(std::string digest, samples_.EnsureCorpus(dtype, false, reporter));
      verified_[dtype] = std::move(digest);
    }
    if (verified_[dtype] != wanted) {
      return absl::InternalError(absl::StrFormat(
          "worker %s has other %s samples than the run was planned on; delete %s on each worker",
          worker_.name(), dtype, pool_.hello().corpus_dir()));
    }
  }
  return RunShard(pool_, shard,
                  {.on_start = [&](const std::string& id) { reporter.Started(id); },
                   .on_result = [&](v1::CaseResult done) { reporter.AddResult(std::move(done)); }});
}

}  // namespace torchcts
