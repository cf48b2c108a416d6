// The part of CaseRunner that takes a failure apart.
#include "worker/executor/base/text.h"
#include "worker/executor/cases/runner.h"
#include "worker/executor/cases/scenario_cases.h"
#include "worker/executor/shrink/culprit.h"
#include "worker/executor/shrink/shrink.h"

namespace torchcts {
namespace {

// Grouping rests on the culprit, so finding it may take longer than the limit.
constexpr double kPatienceForCulprit = 3;

bool FailsAgain(Search& search) {
  return search.Try([](Trial&) { return true; }) == Search::kSame;
}

}  // namespace

bool CaseRunner::FindCulprit(const DiagnoseRequest& request, Search& search, const Bench& bench) {
  const CaseRequest one{request.id, {request.trial}};
  if (const std::optional<Scenario> scenario = FindScenario(request.id)) {
    std::vector<Call> calls;
    search.Step([&] {
      calls = CallsOfScenario(*scenario, one, bench, /*on_cpu=*/search.is_fatal());
      search.CheckDevice();
    });
    return Descend(search, calls);
  }
  std::optional<Trial> trial;
  const auto build = [&] {
    const Check& check = Open(request.id);
    const auto plan = planner_->Find(check, request.trial, [](const std::string&) { return true; });
    if (plan) trial = planner_->Build(check, request.id, *plan);
  };
  if (!search.Step(build, /*needed=*/true) || !trial) return false;
  search.Begin(std::move(*trial));
  if (!search.is_fatal() && !FailsAgain(search)) search.Stop();
  if (search.finding().symptom != "transfer") Descend(search, CallsBeneath(search, bench));
  return true;
}

Diagnosis CaseRunner::Diagnose(const DiagnoseRequest& request, const ScriptBackend& backend) {
  progress_.BeginCase(request.id);
  const Dtype dtype =
      FindDtype(request.id.substr(request.id.rfind('/') + 1)).value_or(Dtype::Float);
  const Bench bench{device_, settings_, progress_, dtype};
  Search search(request, bench);
  Diagnosis diagnosis;
  Catch([&] {
    // A user's test is not run twice.
    if (request.id.starts_with(Cat(kCustomSuite, '/')) || request.finding.symptom == "harness")
      return;
    search.set_patience(kPatienceForCulprit);
    if (request.trial.empty() || !FindCulprit(request, search, bench)) {
      diagnosis.script = AuthoredReproducer(request, backend);
      diagnosis.complete = !search.was_cut();
      return;
    }
    search.set_patience(1);
    diagnosis.overload = search.trial().call.op->name;
    diagnosis.needs = Shrink(search);
    // A death costs a process, so it is asked for only if no step has shown that it comes again.
    const bool repeats = !search.is_fatal() || !request.fatal_steps.empty() || FailsAgain(search);
    if (!repeats) diagnosis.needs.clear();
    diagnosis.call = Describe(search.trial().call);
    diagnosis.complete = repeats && !search.was_cut();
    const auto write = [&] {
      diagnosis.script = WriteReproducer(search.trial(), search.finding(), diagnosis.needs, backend,
                                         request.hang_seconds);
    };
    search.Step(write, /*needed=*/true);
  });
  diagnosis.symptom = search.finding().symptom;
  diagnosis.restart = search.needs_restart();
  progress_.Enter(TrialStage::kIdle);
  return diagnosis;
}

}  // namespace torchcts
