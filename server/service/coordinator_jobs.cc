// The steps that take too long to hold the coordinator's lock for.
#include <absl/strings/str_cat.h>

#include "server/service/coordinator.h"
#include "server/service/verdict.h"

namespace torchcts {

using v1::RunEnd;

void Coordinator::RunJobs() {
  while (true) {
    absl::AnyInvocable<void()> job;
    {
      absl::MutexLock lock(mu_);
      while (!stopping_ && jobs_.empty()) job_added_.Wait(&mu_);
      if (stopping_) return;
      job = std::move(jobs_.front());
      jobs_.pop_front();
    }
    job();
  }
}

void Coordinator::AddJob(absl::AnyInvocable<void()> job) {
  jobs_.push_back(std::move(job));
  job_added_.Signal();
}

void Coordinator::RequestContract(const RunPtr& run) {
  AddJob([this, run, version = run->ledger.device()->pytorch_version()] {
    if (const absl::Status found = contracts_.Get(version).status(); !found.ok()) {
      EndFromJob(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE, found.message()));
    }
  });
}

void Coordinator::RequestPlan(const RunPtr& run) {
  AddJob([this, run, device = *run->ledger.device(), pins = run->pins] {
    absl::StatusOr<const FoundContract*> contract = nullptr;
    if (run->request.needs_contract()) contract = contracts_.Get(device.pytorch_version());
    if (!contract.ok()) {
      EndFromJob(run, MakeEnd(RunEnd::OUTCOME_DEVICE_UNUSABLE, contract.status().message()));
      return;
    }
    google::protobuf::Arena catalogs;
    auto plan =
        MakePlanEvents(run->request, device, pins, *contract, store_,
                       CostBook(options_.measured_costs, device, run->request.settings), catalogs);
    if (!plan.ok()) {
      const bool invalid = absl::IsInvalidArgument(plan.status());
      EndFromJob(run,
                 MakeEnd(invalid ? RunEnd::OUTCOME_INVALID_REQUEST : RunEnd::OUTCOME_INTERNAL_ERROR,
                         plan.status().message()));
      return;
    }
    absl::MutexLock lock(mu_);
    run->plan = *std::move(plan);
    Advance(run);
  });
}

void Coordinator::RequestCollection(const RunPtr& run) {
  AddJob([this, run, version = run->ledger.device()->pytorch_version()] {
    constexpr size_t kMaxContractBytes = (4 << 20) - 1024;  // It travels in one message.
    absl::StatusOr<std::string> text = CollectContract(run->id, store_);
    if (text.ok() && text->size() > kMaxContractBytes) {
      text = absl::InternalError(
          absl::StrCat("the contract has ", text->size(), " bytes, too many for one message"));
    }
    if (!text.ok()) {
      RunEnd end = MakeEnd(RunEnd::OUTCOME_INTERNAL_ERROR, text.status().message());
      if (absl::IsFailedPrecondition(text.status())) end.set_exit_code(kFailedExitCode);
      EndFromJob(run, std::move(end));
      return;
    }
    if (const absl::Status kept = contracts_.Keep(version, *text); !kept.ok()) {
      Post(*run, absl::StrCat("the coordinator could not keep the contract: ", kept.message()),
           /*notice=*/true);
    }
    RunEnd end = MakeEnd(RunEnd::OUTCOME_COMPLETED, "");
    end.set_contract(*std::move(text));
    EndFromJob(run, std::move(end));
  });
}

void Coordinator::RequestLearning(const RunPtr& run) {
  // The ledger of a run that has ended no longer changes.
  AddJob([this, run] {
    CostBook(options_.measured_costs, *run->ledger.device(), run->request.settings)
        .Learn(run->ledger);
  });
}

void Coordinator::EndFromJob(const RunPtr& run, RunEnd end) {
  absl::MutexLock lock(mu_);
  End(*run, std::move(end));
  WakeWorkers();
}

}  // namespace torchcts
