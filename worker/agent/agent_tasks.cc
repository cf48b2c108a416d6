// How a worker does a task.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "proto/shared/custom_tests.h"
#include "proto/shared/log.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/zlib_stream.h"
#include "worker/agent/agent.h"
#include "worker/agent/shard_runner.h"
#include "worker/agent/triage.h"
#include "worker/executor/recording/format.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

using Use = ExecutorPool::Use;

}  // namespace

absl::Status Agent::Work(v1::Task task, absl::Status& outcome) {
  LogDebug(absl::StrFormat("run %s: worker %s has lease %d, %d cases", task.run_id(),
                           worker_.name(), task.lease_id(), task.shard().cases_size()));
  Reporter reporter(*client_, worker_, task, revoked_);
  v1::FinishTaskRequest finish;
  absl::StatusOr<v1::PackedCatalog> catalog;
  // It is large, and each executor is sent the settings.
  const std::unique_ptr<v1::TriageRequest> triage(task.mutable_settings()->release_triage());
  outcome = PlaceCustomCode(task);
  if (outcome.ok()) outcome = PlaceRecordings(task);
  if (outcome.ok() && (task.run_id() != run_id_ || task.has_set_up())) {
    outcome = BeginRun(task, finish);
  }
  if (outcome.ok() && !finish.has_declined()) {
    if (task.has_probe()) {
      outcome = Probe(task.probe(), finish);
    } else if (task.has_prepare()) {
      catalog = Prepare(task.prepare(), reporter, finish);
      outcome = catalog.status();
    } else if (task.has_shard()) {
      // A run that brings its backend learns its device's size only after it has been set up.
      if (task.settings().SerializeAsString() != pool_.settings().SerializeAsString()) {
        pool_.BeginRun(task.settings(), pool_.was_healthy());
      }
      outcome = RunCases(task.shard(), triage.get(), reporter);
    }
  }
  RETURN_IF_ERROR(reporter.Flush());

  if (absl::IsCancelled(outcome) || absl::IsFailedPrecondition(outcome) ||
      absl::IsAborted(outcome)) {
    return absl::OkStatus();
  }
  if (!outcome.ok()) finish.set_problem(TextHead(outcome.message(), kMaxProblemBytes));
  if (finish.outcome_case() == v1::FinishTaskRequest::OUTCOME_NOT_SET) return absl::OkStatus();
  *finish.mutable_worker() = worker_;
  finish.set_lease_id(task.lease_id());
  ASSIGN_OR_RETURN(const v1::FinishTaskResponse response, client_->FinishTask(finish));
  if (!response.catalog_wanted() || !catalog.ok()) return absl::OkStatus();
  RETURN_IF_ERROR(client_->UploadCatalog(*catalog));
  return client_->FinishTask(finish).status();
}

absl::Status Agent::PlaceCustomCode(v1::Task& task) {
  if (!task.settings().has_custom_code() || options_.bench.is_private) return absl::OkStatus();
  // The coordinator knows this too, but the choice is our operator's.
  if (!options_.allow_job_code) {
    return absl::InvalidArgumentError("custom tests and decoders need --allow-job-code");
  }
  ASSIGN_OR_RETURN(const std::filesystem::path folder,
                   sites_.Write(task.run_id(), task.custom_files()));
  task.mutable_settings()->mutable_custom_code()->set_folder(ValidUtf8(folder.string()));
  return absl::OkStatus();
}

absl::Status Agent::PlaceRecordings(v1::Task& task) {
  if (task.settings().replay().sent().empty()) return absl::OkStatus();
  if (!AllowsRecordings()) return absl::InvalidArgumentError("recordings need --allow-job-code");
  google::protobuf::RepeatedPtrField<v1::CustomCode::File> files;
  for (const auto& [name, packed] : task.recordings()) {
    v1::CustomCode::File& file = *files.Add();
    file.set_path(absl::StrCat(name, recording::kExtension));
    ASSIGN_OR_RETURN(*file.mutable_content(), Inflate(packed, recording::kMaxFileBytes));
  }
  ASSIGN_OR_RETURN(const std::filesystem::path folder, sites_.Write(task.run_id(), files));
  task.mutable_settings()->mutable_replay()->set_folder(ValidUtf8(folder.string()));
  return absl::OkStatus();
}

absl::Status Agent::BeginRun(const v1::Task& task, v1::FinishTaskRequest& finish) {
  LogInfo(absl::StrCat("run ", task.run_id(), ": worker ", worker_.name(), " takes it up"));
  run_id_.clear();
  verified_.clear();
  if (!task.has_job_code()) {
    bench_.BeginRun(task.settings());
  } else if (absl::StatusOr<v1::DeviceInfo> device = LoadJobCode(task); device.ok()) {
    if (task.has_set_up()) *finish.mutable_device() = *std::move(device);
  } else {
    bench_.EndRun();
    if (IsCancelled() || absl::IsAborted(device.status())) return absl::CancelledError();
    if (!absl::IsInvalidArgument(device.status())) return device.status();
    finish.set_declined(TextHead(device.status().message(), kMaxProblemBytes));
    return absl::OkStatus();
  }
  run_id_ = task.run_id();
  return absl::OkStatus();
}

absl::StatusOr<v1::DeviceInfo> Agent::LoadJobCode(const v1::Task& task) {
  // The coordinator knows this too, but the choice is our operator's.
  if (!options_.allow_job_code) return absl::InvalidArgumentError("it lacks --allow-job-code");
  const v1::Task::JobCode& code = task.job_code();
  std::filesystem::path site;
  if (code.has_wheel()) {
    v1::DownloadWheelRequest request;
    *request.mutable_worker() = worker_;
    request.set_lease_id(task.lease_id());
    const auto installed = sites_.Install(task.run_id(), code.wheel(), [&](const auto& file) {
      return client_->DownloadWheel(request, file);
    });
    // That code would be taken for a wedged device.
    if (absl::IsFailedPrecondition(installed.status())) {
      return absl::InternalError(installed.status().message());
    }
    ASSIGN_OR_RETURN(site, installed);
  }
  ASSIGN_OR_RETURN(v1::DeviceInfo device, bench_.BeginRun(task.settings(), code, site));
  const auto summary = [](const v1::DeviceInfo& info) {
    return absl::StrFormat("hardware \"%s\", backend build %s and executor build %s",
                           info.hardware_name(), info.backend_build(), info.executor_build());
  };
  if (!code.has_device() || summary(device) == summary(code.device())) return device;
  return absl::InvalidArgumentError(
      absl::StrCat("it has ", summary(device), ", and the run has ", summary(code.device())));
}

absl::Status Agent::Probe(const v1::Task::Probe& task, v1::FinishTaskRequest& finish) {
  constexpr size_t kMaxNoteBytes = 2048;
  v1::ExecutorRequest request;
  *request.mutable_probe()->mutable_dtypes() = task.dtypes();
  request.mutable_probe()->set_thorough(task.thorough());
  request.mutable_probe()->set_inventory(task.inventory());
  auto& probes = *finish.mutable_probed()->mutable_probes();
  for (bool again = true; again;) {
    ASSIGN_OR_RETURN(const Answer answer, pool_.Ask(Use::kDevice, request, pool_.trial_limit()));
    probes.MergeFrom(answer.reply.probes().probes());
    finish.mutable_probed()->mutable_overloads()->MergeFrom(answer.reply.probes().overloads());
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
  if (task.dtype() == kCustomTests || task.dtype() == recording::kSuite) {
    ASSIGN_OR_RETURN(v1::PackedCatalog catalog, task.dtype() == kCustomTests
                                                    ? samples_.CollectCustomTests()
                                                    : samples_.ListRecordings());
    finish.mutable_prepared()->set_catalog_digest(catalog.digest());
    return catalog;
  }
  ASSIGN_OR_RETURN(const std::string digest,
                   samples_.EnsureCorpus(task.dtype(), task.force(), reporter));
  verified_[task.dtype()] = digest;
  ASSIGN_OR_RETURN(v1::PackedCatalog catalog, samples_.GetCatalog(task.dtype(), digest));
  finish.mutable_prepared()->set_corpus_digest(digest);
  finish.mutable_prepared()->set_catalog_digest(catalog.digest());
  return catalog;
}

absl::Status Agent::RunCases(const v1::Task::Shard& shard, const v1::TriageRequest* triage,
                             Reporter& reporter) {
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
  const ShardListener listener = {
      .on_start = [&](const std::string& id) { reporter.Started(id); },
      .on_result = [&](v1::CaseResult done) { reporter.AddResult(std::move(done)); },
      .should_yield = [&] { return reporter.should_yield(); }};
  return triage != nullptr ? TriageShard(pool_, *triage, shard, listener)
                           : RunShard(pool_, shard, listener);
}

}  // namespace torchcts
