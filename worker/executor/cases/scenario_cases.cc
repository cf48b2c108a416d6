#include "worker/executor/cases/scenario_cases.h"

#include "worker/executor/base/text.h"
#include "worker/executor/cases/runner.h"
#include "worker/executor/device/footprint.h"
#include "worker/executor/device/python_bridge.h"
#include "worker/executor/scenarios/all.h"
#include "worker/executor/scenarios/scripted.h"
#include "worker/executor/scenes/divergence.h"
#include "worker/executor/scenes/python.h"
#include "worker/executor/scenes/scene_judge.h"

namespace torchcts {
namespace {

// In small trials, for one act.
constexpr int kActCost = 20;
constexpr int kPythonActCost = 1000;
constexpr int kCompileCost = 20'000;
// Only a case's first few failures are kept.
constexpr int kTracedFailures = 3;

constexpr char kNeedsPython[] =
    "it needs Python, and the backend is a plain library; name its module in backend_import";

CaseInfo InfoOf(const Scenario& scenario, const std::string& op, const std::string& dtype) {
  const int cost = scenario.suite == "compiler" ? kCompileCost
                   : scenario.python.empty()    ? kActCost
                                                : kPythonActCost;
  // A worker pays seconds for its move to Python, so a suite's few such cases go to one worker.
  const bool few = cost == kPythonActCost && scenario.each.empty();
  return {.id = Cat(scenario.suite, '/', op, '/', scenario.check, '/', dtype),
          .suite = scenario.suite,
          .op = op,
          .check = scenario.check,
          .dtype = dtype,
          .level = scenario.level,
          .capabilities = Split(scenario.needs, ' '),
          .cost = cost * static_cast<int>(scenario.acts.size()),
          .group = few ? Cat("python/", scenario.suite, '/', dtype) : "",
          .tensor_mb = scenario.tensor_mb,
          .device_memory_mb = scenario.device_mb,
          .host_memory_mb = kHostCopies * scenario.device_mb};
}

CaseInfo InfoOfScripts(const Scenario& scenario, const std::string& dtype) {
  CaseInfo info = InfoOf(scenario, scenario.op, dtype);
  info.op = scenario.overload;
  info.overloads = {scenario.overload};
  info.gate = scenario.gate;
  info.proven_gates = scenario.proven_gates;
  info.authored = true;
  info.defines_contract =
      info.gate.empty() || std::ranges::any_of(Split(info.gate, '+'), IsCpuGate);
  if (info.defines_contract) info.contract_key = scenario.overload + ":script";
  return info;
}

// Throws what the function raised.
Json AskPython(const std::string& function, const Json& arguments, const Scene::Setup& setup) {
  Json value;
  const Record record =
      Perform([&](Scene& scene) { value = PlayInPython(scene, function, arguments).value; }, setup);
  if (record.error) throw std::runtime_error(Cat(function, ": ", record.error->message));
  return value;
}

Json CustomArguments(const Settings& settings) {
  return {{"root", settings.custom_folder},
          {"folders", settings.custom_test_dirs},
          {"manifest", settings.manifest_json}};
}

void RunCustomTest(Scene& scene) {
  PlayInPython(scene, "custom:run", CustomArguments(scene.setup().settings));
}

std::vector<Act> ActsOf(const Scenario& scenario, const CaseRequest& request,
                        const Scene::Setup& setup) {
  std::vector<Act> acts = scenario.acts;
  if (!scenario.python_trials.empty()) {
    const int most = request.only_trials.empty() ? setup.settings.max_samples : 0;
    acts.clear();
    for (const Json& name : AskPython(scenario.python_trials, {{"most", most}}, setup))
      acts.push_back({name, scenario.acts.front().play});
  }
  for (const std::string& name : request.only_trials) {
    if (std::ranges::count(acts, name, &Act::name) == 0)
      throw std::runtime_error(Cat(request.id, " has no trial ", name));
  }
  std::erase_if(acts, [&](const Act& act) {
    return std::ranges::count(request.skip_trials, act.name) > 0 ||
           (!request.only_trials.empty() && std::ranges::count(request.only_trials, act.name) == 0);
  });
  return acts;
}

// For the CPU, and no trial yet.
Scene::Setup SetupOf(const std::string& id, const Settings& settings) {
  const std::vector<std::string> parts = Split(id, '/');
  const Dtype dtype = FindDtype(parts[3]).value_or(Dtype::Float);
  return {settings, nullptr, dtype, dtype, 0, 0, parts[1], parts[2]};
}

void BeginAct(const std::string& id, const Act& act, Scene::Setup& setup) {
  setup.trial = act.name;
  setup.seed = Hash(Cat(id, '#', act.name), setup.settings.seed);
}

void NameDivergence(const Act& act, const Scene::Setup& setup, const Bench& bench,
                    Failure& failure) {
  const std::optional<Divergence> first = FindDivergence(act.play, setup, failure.finding, bench);
  if (!first) return;
  failure.call = Describe(first->call);
  failure.shapes = DescribeShapes(first->call);
  failure.overload = first->call.op->name;
  failure.finding.message += Cat("\nThe first operator that diverged is ", failure.overload);
  if (first->finding.error_type == "AssertionError")
    failure.finding.message += Cat(": ", first->finding.message);
}

}  // namespace

void ListScenarios(Library& library, Dtype dtype, std::vector<CaseInfo>& cases) {
  const std::string name(DtypeName(dtype));
  for (const Scenario& scenario : AllScenarios()) {
    if (scenario.dtypes == "any") {
      cases.push_back(InfoOf(scenario, scenario.op, "any"));
    } else if (HasDtype(scenario.dtypes, dtype) && scenario.each.empty()) {
      cases.push_back(InfoOf(scenario, scenario.op, name));
    } else if (HasDtype(scenario.dtypes, dtype)) {
      for (const Group& group : library.CorpusOf(dtype).groups()) {
        if (group.kind == scenario.each) cases.push_back(InfoOf(scenario, group.name, name));
      }
    }
  }
  for (const auto& [overload, scenario] : ScriptedScenarios()) {
    if (HasDtype(scenario.dtypes, dtype)) cases.push_back(InfoOfScripts(scenario, name));
  }
}

std::vector<CaseInfo> ListCustomTests(const std::vector<std::string>& deadly, const Bench& bench) {
  const Scenario whole_file{
      .suite = std::string(kCustomSuite), .check = "collect", .level = 4, .acts = {{}}};
  if (!HasPython()) {
    CaseInfo info = InfoOf(whole_file, "all", "any");
    info.not_run_reason = "no_device_module";
    info.not_run_detail = kNeedsPython;
    return {info};
  }
  std::vector<CaseInfo> cases;
  Scene::Setup setup{bench.settings, &bench.device};
  for (const Json& file : AskPython("custom:files", CustomArguments(bench.settings), setup)) {
    setup.op = file;
    if (std::ranges::count(deadly, setup.op) > 0) {
      cases.push_back(InfoOf(whole_file, setup.op, "any"));
      continue;
    }
    bench.progress.BeginTrial(setup.op);
    for (const Json& found : AskPython("custom:collect", CustomArguments(bench.settings), setup)) {
      Scenario test = whole_file;
      test.check = found.at("name");
      test.level = found.at("level");
      test.needs = found.at("needs");
      cases.emplace_back(InfoOf(test, setup.op, "any")).group = setup.op;
    }
  }
  bench.progress.BeginTrial("");
  bench.progress.Enter(TrialStage::kIdle);
  return cases;
}

std::optional<Scenario> FindScenario(const std::string& id) {
  const std::vector<std::string> parts = Split(id, '/');
  if (parts.size() != 4) return std::nullopt;
  if (parts[0] == kCustomSuite) {
    return Scenario{.suite = parts[0],
                    .kind = Scenario::kAlone,
                    .acts = {{"test", RunCustomTest}},
                    .python = "custom:run"};
  }
  const std::optional<Dtype> dtype = FindDtype(parts[3]);
  const auto fits = [&](const Scenario& scenario) {
    return scenario.check == parts[2] && scenario.suite == parts[0] &&
           (scenario.op == parts[1] || !scenario.each.empty()) &&
           (dtype ? HasDtype(scenario.dtypes, *dtype) : scenario.dtypes == parts[3]);
  };
  // Other cases do not wait for the scripts to be read.
  if (parts[2] == kScriptedCheck || parts[2] == kReferenceCheck) {
    const auto found = ScriptedScenarios().find(OverloadOfSubject(parts[1]));
    if (found != ScriptedScenarios().end() && fits(found->second)) return found->second;
  }
  const auto found = std::ranges::find_if(AllScenarios(), fits);
  return found == AllScenarios().end() ? std::nullopt : std::optional(*found);
}

std::vector<Call> CallsOfScenario(const Scenario& scenario, const CaseRequest& request,
                                  const Bench& bench, bool on_cpu) {
  if (on_cpu && scenario.kind == Scenario::kAlone) return {};
  Scene::Setup setup = SetupOf(request.id, bench.settings);
  const Act act = ActsOf(scenario, request, setup).at(0);
  if (!on_cpu) setup.device = &bench.device;
  BeginAct(request.id, act, setup);
  return CallsOf(act.play, setup, bench.progress);
}

void RunScenario(const Scenario& scenario, const CaseRequest& request, Bench bench,
                 CaseResult& result) {
  if (!scenario.python.empty() && !HasPython()) {
    result.wants = CaseResult::kPythonHost;
    return result.LeaveOut("", "", "no_device_module", kNeedsPython);
  }
  Scene::Setup setup = SetupOf(request.id, bench.settings);
  bench.dtype = setup.tested;
  const std::vector<Act> acts = ActsOf(scenario, request, setup);
  setup.device = &bench.device;
  for (const Act& act : acts) {
    bench.progress.BeginTrial(act.name);
    bench.progress.SetCall(act.call);
    BeginAct(request.id, act, setup);
    const Verdict verdict = JudgeAct(scenario, act.play, setup, bench);
    if (request.list_trials) result.trial_names.push_back(act.name);
    if (!verdict.left_out.empty()) {
      result.LeaveOut(act.name, act.call, verdict.left_out, verdict.detail);
      continue;
    }
    result.Count(verdict, scenario.overload);
    bench.progress.Enter(TrialStage::kDevice);
    const bool healthy = !verdict.device_raised || bench.device.HealthProblem().empty();
    if (verdict.finding) {
      Failure failure{act.name, act.call, "", scenario.overload, *verdict.finding};
      // A compiled graph's operators are not the ones that a trial of its own would run.
      if (healthy && scenario.kind == Scenario::kCompared && scenario.suite != "compiler" &&
          scenario.overload.empty() && result.failed_trials <= kTracedFailures) {
        NameDivergence(act, setup, bench, failure);
      }
      result.AddFailure(std::move(failure));
    }
    if (healthy) continue;
    result.restart = true;
    if (&act != &acts.back()) result.broken_by_trial = act.name;
    return;
  }
}

}  // namespace torchcts
