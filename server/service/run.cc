#include "server/service/run.h"

#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/plan/planner.h"
#include "server/service/verdict.h"

namespace torchcts {

absl::StatusOr<RunRequest> RunRequest::Make(const v1::RunSpec& spec) {
  RunRequest request = {.spec = spec};
  ASSIGN_OR_RETURN(request.manifest, ValidateRunSpec(spec));
  request.settings = MakeRunSettings(spec, request.manifest);
  request.dtypes = NeededDtypes(spec, request.manifest);
  if (spec.mode() == v1::RunSpec::MODE_DETECT) {
    request.probe.emplace().set_thorough(true);
    for (const std::string& dtype : RecordedDtypes()) request.probe->add_dtypes(dtype);
  }
  if (spec.mode() != v1::RunSpec::MODE_UNSPECIFIED || spec.validation()) return request;
  request.probe.emplace();
  for (const std::string& dtype : request.dtypes) {
    const auto claim = request.manifest.supported_dtypes.find(dtype);
    const bool claimed = claim != request.manifest.supported_dtypes.end() && claim->second.claimed;
    const bool asked_for = !spec.selection().dtypes().empty() && dtype != "any";
    if (claimed || asked_for) request.probe->add_dtypes(dtype);
  }
  return request;
}

bool RunRequest::runs_cases() const {
  return spec.mode() == v1::RunSpec::MODE_UNSPECIFIED ||
         spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT;
}

bool RunRequest::has_plan() const {
  return !OnlyRecords(spec) && spec.mode() != v1::RunSpec::MODE_DETECT;
}

bool RunRequest::needs_contract() const {
  return has_plan() && spec.mode() != v1::RunSpec::MODE_COLLECT_CONTRACT;
}

Needs RunRequest::needs() const {
  if (spec.validation() || spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT) {
    return {.device = "cpu"};
  }
  const bool overridden = !spec.device().empty();
  Needs needs = {.device = overridden ? spec.device() : manifest.device_name};
  // No backend is needed for cpu, so a backend's manifest can be tried there as it is.
  if (spec.device() != "cpu") needs.backend_import = manifest.backend_import;
  return needs;
}

void RunLedger::Apply(const v1::WatchRunResponse& event) {
  sequence_ = event.sequence();
  if (event.has_device()) device_ = event.device();
  probed_ |= event.has_probes();
  planned_ |= event.has_plan_summary();
  ended_ |= event.has_end();
  for (const v1::PlannedCase& planned : event.plan().cases()) {
    const v1::CaseInfo& info = planned.info();
    if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) continue;
    if (!index_.emplace(info.id(), to_run()).second) continue;
    cases_.push_back({.id = info.id(),
                      .trials = {planned.trials().begin(), planned.trials().end()},
                      .weight = {.cost = info.cost(), .group = info.group()}});
  }
  for (const v1::CaseResult& result : event.results().results()) {
    const std::optional<int> index = FindUnfinished(result.id());
    if (!index) continue;
    cases_[*index].done = true;
    ++finished_;
    passed_ += result.status() == v1::STATUS_PASS;
    failed_ += IsFailure(result);
  }
}

std::optional<int> RunLedger::FindUnfinished(std::string_view case_id) const {
  const auto place = index_.find(case_id);
  if (place == index_.end() || cases_[place->second].done) return std::nullopt;
  return place->second;
}

ShardQueue RunLedger::MakeQueue() const {
  std::vector<ShardQueue::Case> weights;
  weights.reserve(cases_.size());
  for (const Case& entry : cases_) weights.push_back(entry.weight);
  ShardQueue queue(weights);
  for (int index = 0; index < to_run(); ++index) {
    if (cases_[index].done) queue.MarkDone(index);
  }
  return queue;
}

v1::Task::Shard::Case RunLedger::ShardCase(int index) const {
  v1::Task::Shard::Case entry;
  entry.set_id(cases_[index].id);
  entry.mutable_trials()->Assign(cases_[index].trials.begin(), cases_[index].trials.end());
  return entry;
}

}  // namespace torchcts
