#include "worker/executor/cases/runner.h"

#include <algorithm>
#include <chrono>

#include "worker/executor/base/operator_time.h"
#include "worker/executor/base/text.h"
#include "worker/executor/cases/models.h"
#include "worker/executor/cases/path_shapes.h"
#include "worker/executor/cases/scenario_cases.h"
#include "worker/executor/device/host_memory.h"
#include "worker/executor/device/python_bridge.h"

namespace torchcts {
namespace {

bool Has(const std::vector<std::string>& names, const std::string& name) {
  return std::ranges::count(names, name) > 0;
}

bool IsOutOfMemory(const Finding& finding) {
  return finding.error_type == "OutOfMemoryError" ||
         finding.message.find("out of memory") != std::string::npos ||
         finding.message.find("can't allocate memory") != std::string::npos;
}

}  // namespace

void CaseRunner::Configure(Settings settings) {
  planner_.reset();
  settings_ = std::move(settings);
}

const Check& CaseRunner::Open(const std::string& id) {
  const std::vector<std::string> parts = Split(id, '/');
  const std::optional<Dtype> dtype = parts.size() == 4 ? FindDtype(parts[3]) : std::nullopt;
  for (const Check& check : Checks()) {
    if (!dtype || check.suite != parts[0] || (*check.name != '\0' && check.name != parts[2]))
      continue;
    if (check.dtypes != nullptr && !HasDtype(check.dtypes, *dtype)) continue;
    const Subject* open = planner_ ? &planner_->subject() : nullptr;
    if (open == nullptr || open->kind != check.subjects || open->name != parts[1] ||
        open->dtype != *dtype) {
      if (open != nullptr && open->dtype != *dtype) planner_.reset();  // Its corpus is about to go.
      std::optional<Subject> subject =
          check.subjects == Subject::kPathShape ? LoadPathShape(parts[1], *dtype, settings_.seed)
          : check.subjects == Subject::kModel   ? LoadModelCalls(parts[1], *dtype, settings_)
                                                : library_.Load(check.subjects, parts[1], *dtype);
      if (!subject) continue;
      planner_ = std::make_unique<TrialPlanner>(std::move(*subject), settings_);
      passes_plain_.clear();
    }
    if (check.NameFor(planner_->subject()) == parts[2]) return check;
  }
  throw std::runtime_error(
      Cat("there is no case ", id, "; `torchcts run --collect-only` lists them"));
}

std::vector<TrialPlan> CaseRunner::Plan(const Check& check, const CaseRequest& request) {
  const auto announce = [&](const std::string& name) {
    progress_.BeginTrial(name);
    return !Has(request.skip_trials, name);
  };
  if (request.only_trials.empty()) return planner_->Plan(check, announce);
  std::vector<TrialPlan> plans;
  for (const std::string& name : request.only_trials) {
    std::optional<TrialPlan> plan = planner_->Find(check, name, announce);
    if (!plan && !Has(request.skip_trials, name))
      throw std::runtime_error(Cat(request.id, " has no trial ", name));
    if (plan) plans.push_back(std::move(*plan));
  }
  return plans;
}

std::optional<std::pair<Call, Verdict>> CaseRunner::RunTrial(const Check& check,
                                                             const CaseRequest& request,
                                                             const TrialPlan& plan) {
  progress_.BeginTrial(plan.name);
  const Subject& subject = planner_->subject();
  std::optional<Trial> trial;
  try {
    trial = planner_->Build(check, request.id, plan);
  } catch (const TooLarge& error) {
    return {{subject.samples[plan.sample].call, {"resource_limit", error.what()}}};
  }
  if (!trial) return std::nullopt;
  progress_.SetCall(Describe(trial->call));
  Verdict verdict =
      JudgeTrial(*trial, {device_, settings_, progress_, subject.dtype, request.reference_only});

  if (plan.changes.empty()) {
    if (!request.reference_only)
      passes_plain_[{plan.sample, check.expect == Trial::kGradients}] = !verdict.finding;
    const bool should_run = subject.kind == Subject::kModel ||
                            (subject.kind == Subject::kOpInfo && check.expect == Trial::kResult);
    if (verdict.cpu_raised && should_run) verdict.left_out = "cpu_reference_failed";
  }
  // The large tier is for devices that have the memory.
  const Finding trouble = verdict.finding.value_or(Finding{.message = verdict.detail});
  if (check.large_elements > 0 && IsOutOfMemory(trouble)) {
    verdict = {.left_out = "resource_limit",
               .detail = trouble.message,
               .device_raised = true,
               .out_of_memory = true};
  }
  verdict.out_of_memory |= verdict.finding && IsOutOfMemory(*verdict.finding);
  return {{std::move(trial->call), std::move(verdict)}};
}

bool CaseRunner::PassesPlain(const Check& check, const CaseRequest& request, size_t sample) {
  const std::pair key(sample, check.expect == Trial::kGradients);
  const std::string& name = planner_->subject().samples[sample].name;
  if (Has(request.skip_trials, name)) return false;
  if (!passes_plain_.contains(key)) RunTrial(check, request, {name, sample});
  return passes_plain_.try_emplace(key, true).first->second;
}

void CaseRunner::RunTrials(const Check& check, const CaseRequest& request, CaseResult& result) {
  // False if the device is no longer fit for work.
  const auto run = [&](const TrialPlan& plan) {
    const auto done = RunTrial(check, request, plan);
    if (!done) return true;
    const Verdict& verdict = done->second;
    if (request.list_trials) result.trial_names.push_back(plan.name);
    result.Add(plan.name, done->first, verdict);
    if (!verdict.device_raised) return true;
    progress_.Enter(TrialStage::kDevice);
    if (device_.HealthProblem().empty() && !(verdict.out_of_memory && settings_.restart_after_oom))
      return true;
    result.restart = true;
    result.broken_by_trial = plan.name;
    return false;
  };

  KeepFreedMemory(std::ranges::count(check.variations, &kLargeAxes) > 0);
  std::vector<TrialPlan> plans = Plan(check, request);
  std::erase_if(plans, [&](const TrialPlan& plan) { return Has(request.skip_trials, plan.name); });
  // A sample that fails as it is would repeat its bug under every variation.
  std::vector<const TrialPlan*> set_aside;
  for (const TrialPlan& plan : plans) {
    const bool chosen = !request.only_trials.empty() || request.reference_only;
    if (!plan.changes.empty() && !chosen && !PassesPlain(check, request, plan.sample)) {
      set_aside.push_back(&plan);
    } else if (!run(plan)) {
      if (&plan == &plans.back() && set_aside.empty()) result.broken_by_trial.clear();
      return;
    }
  }
  const bool compared_any = result.trials > 0;
  for (const TrialPlan* plan : set_aside) {
    if (compared_any) {
      result.LeaveOut(plan->name, Describe(planner_->subject().samples[plan->sample].call),
                      "fails_plain",
                      "the sample fails with no variation, which its own case reports");
    } else if (!run(*plan)) {
      return;
    }
  }
}

std::vector<CaseInfo> CaseRunner::ListCustomTests(const std::vector<std::string>& deadly) {
  met_custom_code_ = HasPython();
  return torchcts::ListCustomTests(deadly, {device_, settings_, progress_, {}});
}

CaseResult CaseRunner::Run(const CaseRequest& request) {
  const auto start = std::chrono::steady_clock::now();
  OperatorTime::TakeMilliseconds();
  progress_.BeginCase(request.id);
  CaseResult result{.id = request.id};
  const bool custom =
      request.id.starts_with(Cat(kCustomSuite, '/')) || request.id.ends_with("/decoder/any");
  if (met_custom_code_ && !custom) return {.id = request.id, .wants = CaseResult::kNewProcess};
  met_custom_code_ = custom && HasPython();
  const auto run = [&] {
    const std::optional<Scenario> scenario = FindScenario(request.id);
    if (!scenario) return RunTrials(Open(request.id), request, result);
    RunScenario(*scenario, request, {device_, settings_, progress_, {}, request.reference_only},
                result);
  };
  if (const auto error = Catch(run, settings_.show_traceback)) {
    result.AddFailure(
        {.trial = progress_.trial(),
         .finding = {"harness", error->message, "HarnessError", {}, error->traceback}});
  }
  if (!request.reference_only && !result.restart) {
    // A death in here is the backend's, and no trial's.
    progress_.BeginTrial("");
    progress_.SetCall("empty_cache()");
    progress_.Enter(TrialStage::kDevice);
    cache_.Trim(settings_);
  }
  progress_.Enter(TrialStage::kIdle);
  result.operator_ms = OperatorTime::TakeMilliseconds();
  result.duration_ms =
      std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
  return result;
}

}  // namespace torchcts
