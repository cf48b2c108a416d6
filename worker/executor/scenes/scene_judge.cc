#include "worker/executor/scenes/scene_judge.h"

#include <algorithm>

#include "worker/executor/base/text.h"
#include "worker/executor/device/fallback.h"

namespace torchcts {
namespace {

// Our judge has no limits for the float8 dtypes, and float32 holds all their numbers.
Output Judgeable(Output output) {
  if (output.values.defined() && c10::isFloat8Type(output.values.scalar_type()))
    output.values = output.values.to(at::kFloat);
  return output;
}

Outcome AsOutcome(const Record& record) {
  Outcome outcome;
  if (record.error || record.left_out) return outcome;
  for (const Record::Shown& shown : record.shown)
    outcome.outputs.push_back(Judgeable(shown.output));
  return outcome;
}

// Nullopt if that kind of opinion means nothing for a scenario in this dtype.
std::optional<Scene::Setup> SetupOfOpinion(int kind, Scene::Setup setup) {
  if (!IsInexact(setup.tested)) return std::nullopt;
  const auto like = [&](Dtype real) {
    return c10::isComplexType(setup.tested) ? c10::toComplexType(real) : real;
  };
  if (kind >= Opinions::kNudged) {
    setup.nudge = 1 + (kind - Opinions::kNudged) % Opinions::kNudges;
    if (kind < Opinions::kJittered) setup.working = like(Dtype::Double);
    return setup;
  }
  if (kind != Opinions::kWide && kind != Opinions::kSingle) return std::nullopt;
  setup.working = like(kind == Opinions::kWide ? Dtype::Double : Dtype::Float);
  if (c10::elementSize(setup.working) <= c10::elementSize(setup.tested)) return std::nullopt;
  return setup;
}

std::optional<Verdict> CheckReferenceRecord(const Record& reference) {
  if (reference.left_out) return Verdict{reference.left_out->reason, reference.left_out->detail};
  if (const std::optional<Finding>& error = reference.error) {
    if (error->error_type == "HarnessError") return Verdict{.finding = error};
    return Verdict{error->symptom == "raised" ? "cpu_reference_failed" : "cpu_not_applicable",
                   error->message};
  }
  if (reference.broken.empty()) return std::nullopt;
  return Verdict{"framework_bug", Cat("on CPU, ", reference.broken.front().message)};
}

}  // namespace

Assessment AssessRecord(const Record& reference, const Record& actual, const std::string& category,
                        const SecondOpinion& second_opinion, const Settings& settings) {
  Assessment assessment{actual.broken};
  // A neutral call: what the judge would read from an operator's rules is given outright.
  Trial trial{{FindOperator("aten::alias")}};
  trial.computed_in = reference.computed_in;
  const Outcome from_cpu = AsOutcome(reference);
  Opinions opinions(trial, from_cpu, [&](int kind) { return AsOutcome(second_opinion(kind)); });
  Opinions none(trial, from_cpu, [](int) { return Outcome(); });

  for (size_t i = 0; i < actual.shown.size(); ++i) {
    const Record::Shown& shown = actual.shown[i];
    const std::string& name = shown.output.name;
    const bool own = shown.expected.defined();
    if (!own && (i >= reference.shown.size() || reference.shown[i].output.name != name)) {
      assessment.findings.push_back({"wrong_shape", Cat("it gave ", name, ", and CPU did not")});
      return assessment;
    }
    if (!own && !shown.fact.empty() && !reference.shown[i].fact.empty() &&
        shown.fact != reference.shown[i].fact) {
      assessment.findings.push_back(
          {"wrong_value", Cat(name, " is ", shown.fact, "; expected ", reference.shown[i].fact)});
    }
    const Output expected =
        own ? Output{.name = name, .values = shown.expected} : reference.shown[i].output;
    std::optional<Finding> finding = JudgeForm(expected, shown.output);
    if (!finding && !own && shown.layout != reference.shown[i].layout) {
      finding = {"wrong_layout", c10::str(name, " has layout ", shown.layout, "; expected ",
                                          reference.shown[i].layout)};
    }
    if (!finding && expected.values.defined()) {
      trial.category = shown.category.empty() ? category : shown.category;
      const ValueVerdict verdict =
          JudgeValues(trial, Judgeable(expected), Judgeable(shown.output).values, i,
                      own ? none : opinions, settings);
      finding = verdict.finding;
      assessment.precision.Merge(verdict.precision);
    }
    if (finding) assessment.findings.push_back(*finding);
  }
  if (actual.error) {
    assessment.findings.push_back(*actual.error);
  } else if (actual.shown.size() < reference.shown.size()) {
    assessment.findings.push_back(
        {"wrong_shape", Cat(reference.shown[actual.shown.size()].output.name, " is missing")});
  }
  return assessment;
}

Verdict JudgeAct(const Scenario& scenario, const Play& play, const Scene::Setup& setup,
                 const Bench& bench) {
  Scene::Setup on_cpu = setup;
  on_cpu.device = nullptr;
  Record reference;
  if (scenario.kind == Scenario::kCompared) {
    reference = Perform(play, on_cpu);
    if (auto verdict = CheckReferenceRecord(reference)) return *verdict;
  }
  if (bench.reference_only) return {"cpu_not_applicable", "the device was not asked"};

  Verdict verdict;
  Record actual;
  bench.progress.Enter(TrialStage::kDevice);
  {
    const FallbackWatch watch(bench.device.get(), verdict.execution, verdict.fallbacks);
    actual = Perform(play, setup);
  }
  bench.progress.Enter(TrialStage::kReference);
  const SecondOpinion second_opinion = [&](int kind) {
    const std::optional<Scene::Setup> other = SetupOfOpinion(kind, on_cpu);
    bench.progress.Enter(TrialStage::kReference);  // Each play has the whole time limit.
    return other ? Perform(play, *other) : Record();
  };
  // What went wrong before a play gave up still counts.
  if (actual.left_out)
    reference.shown.resize(std::min(reference.shown.size(), actual.shown.size()));
  Assessment assessment =
      AssessRecord(reference, actual, scenario.category, second_opinion, bench.settings);
  verdict.precision = assessment.precision;
  verdict.device_raised = actual.error || scenario.kind == Scenario::kAlone;
  if (!assessment.findings.empty()) {
    verdict.finding = Summarise(assessment.findings);
  } else if (actual.left_out) {
    return {actual.left_out->reason, actual.left_out->detail};
  } else if (actual.shown.empty() && actual.requirements == 0) {
    verdict.finding = {"harness", "the scenario checked nothing", "HarnessError"};
  }
  return HoldToNoFallback(std::move(verdict), bench);
}

}  // namespace torchcts
