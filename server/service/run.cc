#include "server/service/run.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <cmath>

#include "proto/shared/custom_tests.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/names.h"
#include "server/plan/planner.h"
#include "server/service/access.h"
#include "server/service/verdict.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

absl::Status CheckLabFields(const v1::RunSpec& spec) {
  constexpr int kMaxPriority = 100;
  constexpr size_t kMaxRequired = 32;
  constexpr size_t kMaxTextBytes = 256;
  if (spec.priority() < -kMaxPriority || spec.priority() > kMaxPriority) {
    return absl::InvalidArgumentError(absl::StrCat("--priority is ", spec.priority(),
                                                   ", and must be from ", -kMaxPriority, " to ",
                                                   kMaxPriority));
  }
  if (!std::isfinite(spec.worker_wait_seconds()) || spec.worker_wait_seconds() < 0) {
    return absl::InvalidArgumentError("--worker-wait must be a number above 0");
  }
  bool too_much = spec.require().size() > kMaxRequired || spec.device().size() > kMaxTextBytes;
  for (const auto& [key, value] : spec.require()) {
    RETURN_IF_ERROR(CheckName("a key of --require", key));
    too_much |= value.size() > kMaxTextBytes;
  }
  if (!too_much) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("a run may require ", kMaxRequired,
                                                 " values; each, and its device, may have ",
                                                 kMaxTextBytes, " bytes"));
}

absl::Status CheckWheel(const v1::Wheel& wheel, const Needs& needs) {
  if (!IsWheelName(wheel.file_name())) {
    return absl::InvalidArgumentError(
        absl::StrCat("--backend-wheel: ", Quoted(wheel.file_name()),
                     " is no wheel's name; keep the one that it was built with"));
  }
  if (!needs.backend_import.empty()) return absl::OkStatus();
  return absl::InvalidArgumentError(
      "--backend-wheel needs a manifest whose backend_import names the wheel's module, and a "
      "device other than cpu");
}

}  // namespace

absl::StatusOr<RunRequest> RunRequest::Make(const v1::RunSpec& spec) {
  RunRequest request = {.spec = spec};
  RETURN_IF_ERROR(CheckLabFields(spec));
  ASSIGN_OR_RETURN(request.manifest, ValidateRunSpec(spec));
  if (spec.has_backend_wheel()) RETURN_IF_ERROR(CheckWheel(spec.backend_wheel(), request.needs()));
  request.settings = MakeRunSettings(spec, request.manifest);
  request.dtypes = NeededDtypes(spec, request.manifest);
  if (!request.settings.custom_code().test_dirs().empty() && request.has_plan()) {
    request.dtypes.emplace_back(kCustomTests);
  }
  if (request.settings.has_replay() && request.has_plan()) {
    request.dtypes.emplace_back(recording::kSuite);
  }
  if (spec.mode() == v1::RunSpec::MODE_DETECT) {
    request.probe.emplace().set_thorough(true);
    for (const std::string& dtype : RecordedDtypes()) request.probe->add_dtypes(dtype);
  }
  if (spec.mode() == v1::RunSpec::MODE_INVENTORY) request.probe.emplace().set_inventory(true);
  if (spec.mode() != v1::RunSpec::MODE_UNSPECIFIED || spec.validation()) return request;
  request.probe.emplace();
  for (const std::string& dtype : request.dtypes) {
    if (dtype == kCustomTests || dtype == recording::kSuite) continue;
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

bool RunRequest::has_plan() const { return !OnlyRecords(spec) && !OnlyProbes(spec); }

bool RunRequest::needs_contract() const {
  return has_plan() && spec.mode() != v1::RunSpec::MODE_COLLECT_CONTRACT;
}

Needs RunRequest::needs() const {
  Needs needs = {
      .device = "cpu",
      .has_wheel = spec.has_backend_wheel(),
      .has_custom_code = settings.has_custom_code() && settings.custom_code().folder().empty(),
      .has_recordings = !settings.replay().sent().empty(),
      .require = {spec.require().begin(), spec.require().end()}};
  if (spec.validation() || spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT) return needs;
  needs.device = spec.device().empty() ? manifest.device_name : spec.device();
  const bool any_will_do = OnlyRecords(spec) || spec.mode() == v1::RunSpec::MODE_INVENTORY;
  if (any_will_do && needs.device == "auto") needs.device.clear();
  // No backend is needed for cpu, so a backend's manifest can be tried there as it is.
  if (spec.device() != "cpu") needs.backend_import = manifest.backend_import;
  return needs;
}

std::string RunRequest::Describe() const {
  constexpr size_t kMaxBytes = 200;
  const v1::Selection& selection = spec.selection();
  const std::pair<const char*, std::string> parts[] = {
      // First, where the lab's web page looks for it.
      {"", spec.validation() ? "validation" : ""},
      {"", spec.mode() == v1::RunSpec::MODE_UNSPECIFIED
               ? ""
               : absl::AsciiStrToLower(
                     v1::RunSpec::Mode_Name(spec.mode()).substr(sizeof("MODE_") - 1))},
      {"manifest ", spec.stored_manifest()},
      {"", spec.backend_wheel().file_name()},
      {"level ",
       absl::StrCat(selection.max_level() > 0 ? selection.max_level() : manifest.semantic_level)},
      {"recording ", absl::StrJoin(selection.recordings(), " ")},
      {"suite ", selection.suite()},
      {"", absl::StrJoin(selection.dtypes(), " ")},
      {"-k ", selection.keyword()},
      {"", selection.only_path_shapes() ? "path shapes" : ""},
      {"", absl::StrJoin(selection.path_shape_labels(), " ")},
      {"", absl::StrJoin(selection.targets(), " ")}};
  std::string text;
  for (const auto& [label, value] : parts) {
    if (!value.empty()) absl::StrAppend(&text, text.empty() ? "" : ", ", label, value);
  }
  return TextHead(text, kMaxBytes);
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
    if (index_.contains(info.id())) continue;
    const int group =
        info.group().empty() ? 0 : groups_.try_emplace(info.group(), to_run() + 1).first->second;
    cases_.push_back({.id = info.id(),
                      .trials = {planned.trials().begin(), planned.trials().end()},
                      .weight = {.cost = info.cost(), .group = group},
                      .isolated = planned.has_isolation()});
    index_.emplace(cases_.back().id, to_run() - 1);
  }
  if (event.has_plan_summary()) groups_ = {};
  for (const v1::CaseResult& result : event.results().results()) {
    const std::optional<int> index = FindUnfinished(result.id());
    if (!index) continue;
    Case& entry = cases_[*index];
    entry.weight.taken = true;
    if (entry.trials.empty()) entry.milliseconds = static_cast<float>(result.duration_ms());
    ++finished_;
    passed_ += result.status() == v1::STATUS_PASS;
    failed_ += IsFailure(result);
  }
}

std::optional<int> RunLedger::FindUnfinished(std::string_view case_id) const {
  const auto place = index_.find(case_id);
  if (place == index_.end() || cases_[place->second].weight.taken) return std::nullopt;
  return place->second;
}

ShardQueue RunLedger::MakeQueue(std::span<const int> leased) const {
  std::vector<ShardQueue::Case> weights;
  weights.reserve(cases_.size());
  for (const Case& entry : cases_) weights.push_back(entry.weight);
  for (int index : leased) weights[index].taken = true;
  ShardQueue queue(weights);
  for (int index = 0; index < to_run(); ++index) {
    if (cases_[index].weight.taken) queue.MarkDone(index);
  }
  return queue;
}

v1::Task::Shard::Case RunLedger::ShardCase(int index) const {
  v1::Task::Shard::Case entry;
  entry.set_id(cases_[index].id);
  entry.mutable_trials()->Assign(cases_[index].trials.begin(), cases_[index].trials.end());
  entry.set_isolated(cases_[index].isolated);
  return entry;
}

}  // namespace torchcts
