#include "server/report/result_json.h"

#include <absl/strings/str_join.h>
#include <google/protobuf/util/json_util.h>

#include <csignal>

#include "proto/shared/blame.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/report/deaths.h"
#include "server/report/diagnostics.h"
#include "server/report/failure_text.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

json LevelSelection(const v1::Selection& selection) {
  return {{"mode", LevelModeName(selection)},
          {"min_level", selection.min_level()},
          {"max_level", selection.max_level()},
          {"label", LevelLabel(selection)}};
}

// How much of what could run the manifest claims.
json ManifestAssertion(const RunRecord& run) {
  std::map<std::string, int64_t> reasons;
  int64_t declined = 0;
  for (const v1::PlanCount& count : run.facts().plan_summary.counts()) {
    if (count.disposition() == v1::PlannedCase::DISPOSITION_DESELECTED ||
        ReasonGroup(count.reason()) != "manifest") {
      continue;
    }
    reasons[count.reason()] += count.cases();
    declined += count.cases();
  }
  const int64_t total = run.cases_to_run() + declined;
  const double share =
      total == 0 ? 0 : static_cast<double>(run.cases_to_run()) / static_cast<double>(total);
  return {{"asserted_test_count", run.cases_to_run()},
          {"declined_test_count", declined},
          {"declined_skip_reasons", reasons},
          {"total_runnable_test_count", total},
          {"asserted_fraction", share},
          {"asserted_percent", 100 * share},
          {"schema_version", 1}};
}

json Totals(const RunRecord& run) {
  const Scorecard& card = run.scorecard();
  return {{"passed", card.total.passed},
          {"failed", card.total.failed},
          {"errors", card.total.errors},
          {"skipped", card.total.skipped},
          {"filtered", card.total.filtered},
          {"skip_marked", card.total.skip_marked},
          {"deselected", run.deselected()},
          {"unfinished", run.unfinished()},
          {"trials", card.trials}};
}

json SelectionFields(const v1::Selection& selection) {
  google::protobuf::util::JsonPrintOptions options;
  options.preserve_proto_field_names = true;
  std::string text;
  const bool printed = google::protobuf::util::MessageToJsonString(selection, &text, options).ok();
  return printed ? json::parse(text) : json();
}

json BaselineFields(const BaselineVerdict& verdict) {
  json fields = {{"file", ValidUtf8(verdict.file)},
                 {"passed", verdict.exit_code == 0},
                 {"known", verdict.known},
                 {"unchecked", verdict.unchecked}};
  for (const std::string_view kind : BaselineVerdict::kKindNames) fields[kind] = json::array();
  for (const auto& [id, difference] : verdict.differences) {
    fields[BaselineVerdict::kKindNames[difference.kind]].push_back(id);
  }
  return fields;
}

// As Python's subprocess gives it: minus the signal's number.
int ReturnCode(const v1::Death& death) {
  for (int signal = 1; signal < NSIG && !death.signal().empty(); ++signal) {
    if (SignalName(signal) == death.signal()) return -signal;
  }
  return death.exit_code();
}

class RecordWriter {
 public:
  RecordWriter(const RunRecord& run, JsonSink& out)
      : run_(run),
        selection_(run.facts().plan_summary.selection()),
        level_label_(LevelLabel(selection_)),
        out_(out) {}

  void NotRun(const v1::PlannedCase& planned) {
    Begin(planned);
    out_.Key("covers").Strings(std::span<const std::string>());
    out_.Key("disposition").String(DispositionName(planned.disposition()));
    out_.Key("skip_reason").String(planned.reason());
    out_.Key("detail").String(planned.detail());
    out_.Key("covers_categories").Strings(std::span<const std::string>());
    out_.Key("cpu_contract_surfaces").Strings(planned.info().overloads());
    out_.Key("cpu_contract_exempt_reason").Null();
    out_.Key("cpu_contract_dtype_gates").Strings(std::span<const std::string>());
    out_.Close('}');
  }

  void Result(const v1::PlannedCase& planned, const v1::CaseResult& result, absl::Time finished) {
    Begin(planned);
    out_.Key("status").String(StatusName(result.status()));
    out_.Key("covers").Strings(result.covers());
    out_.Key("trials").Integer(result.trials());
    out_.Key("failed_trials").Integer(result.failed_trials());
    if (!planned.trials().empty()) out_.Key("selected_trials").Strings(planned.trials());
    out_.Key("execution").String(ExecutionName(result.execution()));
    if (!result.fallbacks().empty()) out_.Key("fallbacks").Strings(result.fallbacks());
    Accuracy(result);
    MainFailureFields(planned.info(), result);
    out_.Key("failures").Open('[');
    for (const v1::Failure& failure : result.failures()) Failure(planned.info(), failure);
    out_.Close(']');
    out_.Key("left_out").Open('[');
    for (const v1::LeftOut& left : result.left_out()) LeftOut(left);
    out_.Close(']');
    if (result.status() == v1::STATUS_SKIP) {
      out_.Key("skip_reason").String(result.skip_reason());
      out_.Key("skip_detail").String(result.skip_detail());
    }
    if (planned.has_isolation()) Isolation(planned.isolation());
    Nulls({"schema", "strategy", "strategy_family", "sample_descriptor"});
    out_.Key("duration_ms").Real(result.duration_ms());
    out_.Key("operator_ms").Real(result.operator_ms());
    out_.Key("last_tested").String(Timestamp(finished));
    out_.Key("worker").StringOrNull(run_.facts().run_id.empty() ? "" : result.worker());
    out_.Close('}');
  }

 private:
  // TorchCTS's fields that describe nothing of ours. Its readers may expect to find them.
  void Nulls(std::initializer_list<std::string_view> keys) {
    for (const std::string_view key : keys) out_.Key(key).Null();
  }

  void OptionalReal(std::string_view key, bool present, double value) {
    out_.Key(key);
    present ? out_.Real(value) : out_.Null();
  }

  void Begin(const v1::PlannedCase& planned) {
    const v1::CaseInfo& info = planned.info();
    const std::string_view kind = TestKind(info);
    out_.Key(info.id()).Open('{');
    out_.Key("suite").String(info.suite());
    out_.Key("op").String(info.op());
    out_.Key("check").String(info.check());
    out_.Key("dtype").StringOrNull(TorchDtype(info.dtype()));
    out_.Key("contract_key").StringOrNull(info.contract_key());
    if (info.has_model()) Model(info.model());
    out_.Key("test_kind").String(kind);
    out_.Key("coverage_kind").String(kind);
    out_.Key("capability").StringOrNull(absl::StrJoin(info.capabilities(), ","));
    out_.Key("is_plumbing").Bool(false);
    out_.Key("is_conformance").Bool(true);
    out_.Key("input_condition").StringOrNull(InputCondition(info));
    out_.Key("semantic_level").Integer(info.level());
    out_.Key("requested_level").Integer(selection_.max_level());
    out_.Key("semantic_level_selection").Open('{');
    out_.Key("mode").String(LevelModeName(selection_));
    out_.Key("min_level").Integer(selection_.min_level());
    out_.Key("max_level").Integer(selection_.max_level());
    out_.Key("label").String(level_label_);
    out_.Close('}');
    const bool by_level = planned.reason().starts_with("semantic_level_");
    out_.Key("semantic_skip_reason").StringOrNull(by_level ? planned.reason() : std::string_view());
    Nulls({"surface_kind", "variant_kind", "coverage_id", "coverage_status", "level_reason",
           "level_source"});
  }

  void Model(const v1::ModelCalls& model) {
    out_.Key("model").Open('{');
    out_.Key("recording").String(model.recording());
    out_.Key("operator").String(model.overload());
    out_.Key("calls").Integer(model.calls());
    out_.Key("total_calls").Integer(model.total_calls());
    out_.Key("incomplete").Bool(model.incomplete());
    out_.Close('}');
  }

  void Isolation(const v1::Isolation& isolation) {
    out_.Key("isolation_source").String(isolation.source());
    if (isolation.source() == kCrashRuleSource) {
      out_.Key("known_segfault_id").String(isolation.origin());
      out_.Key("known_segfault_reason").String(isolation.reason());
      out_.Key("known_segfault_expected_signal").String(isolation.expected_signal());
    } else {
      out_.Key("adaptive_isolation_source").String(isolation.source());
      out_.Key("adaptive_isolation_artifact").String(isolation.origin());
      out_.Key("adaptive_isolation_reason").String(isolation.reason());
    }
  }

  void Accuracy(const v1::CaseResult& result) {
    OptionalReal("maxerr", result.has_max_error(), result.max_error());
    OptionalReal("max_ulps", result.has_max_ulps(), result.max_ulps());
    OptionalReal("cosim", result.has_cosine(), result.cosine());
    const bool passed = result.status() == v1::STATUS_PASS;
    out_.Key("golden_pass").Bool(passed && !result.missed_golden());
    out_.Key("usable_pass").Bool(passed);
    out_.Key("quality_warning").StringOrNull(result.quality_warning());
  }

  void MainFailureFields(const v1::CaseInfo& info, const v1::CaseResult& result) {
    const bool failed = IsFailure(StatusName(result.status()));
    const v1::Failure& failure = failed ? MainFailure(result) : v1::Failure::default_instance();
    std::string_view overload = failure.overload();
    if (overload.empty() && !info.overloads().empty()) overload = info.overloads(0);
    out_.Key("dispatcher_name").StringOrNull(overload);
    out_.Key("phase").String(failure.has_death() ? "subprocess" : "call");
    out_.Key("failure_stage").StringOrNull(failed ? FailureStage(failure) : "");
    out_.Key("error_type").StringOrNull(failure.error_type());
    out_.Key("error_message").StringOrNull(failure.message());
    out_.Key("shapes").StringOrNull(failure.shapes());
    if (failure.has_death()) Subprocess(failure);
  }

  void Subprocess(const v1::Failure& failure) {
    const v1::Death& death = failure.death();
    const std::vector<std::string> command(death.command().begin(), death.command().end());
    out_.Key("subprocess").Open('{');
    out_.Key("command").String(ShellCommand(command));
    out_.Key("command_args").Strings(command);
    out_.Key("returncode").Integer(ReturnCode(death));
    out_.Key("signal").StringOrNull(death.signal());
    out_.Key("timed_out").Bool(death.timed_out());
    out_.Key("duration_seconds").Real(death.duration_seconds());
    // The executor has one stream for both.
    out_.Key("stdout_tail").String(failure.output_tail());
    out_.Key("stderr_tail").String(failure.output_tail());
    out_.Close('}');
  }

  void Failure(const v1::CaseInfo& info, const v1::Failure& failure) {
    out_.Open('{');
    out_.Key("trial").StringOrNull(failure.trial());
    out_.Key("call").StringOrNull(failure.call());
    out_.Key("overload").StringOrNull(failure.overload());
    out_.Key("symptom").String(failure.symptom());
    out_.Key("error_type").String(failure.error_type());
    out_.Key("message").String(failure.message());
    out_.Key("worst");
    failure.has_worst() ? Worst(failure.worst()) : out_.Null();
    out_.Key("signal").StringOrNull(failure.death().signal());
    out_.Key("output_tail").StringOrNull(failure.output_tail());
    out_.Key("traceback").StringOrNull(failure.traceback());
    out_.Key("rerun").String(run_.RerunCommand(info, failure.trial()));
    out_.Key("diagnosis");
    failure.has_diagnosis() ? Diagnosis(failure.diagnosis()) : out_.Null();
    out_.Close('}');
  }

  void Diagnosis(const v1::Diagnosis& diagnosis) {
    out_.Open('{');
    out_.Key("overload").StringOrNull(diagnosis.overload());
    out_.Key("call").StringOrNull(diagnosis.call());
    out_.Key("symptom").String(diagnosis.symptom());
    out_.Key("needs").Open('[');
    for (const v1::Diagnosis::Need& need : diagnosis.needs()) {
      out_.Open('{');
      out_.Key("kind").String(need.kind());
      out_.Key("text").String(need.text());
      out_.Close('}');
    }
    out_.Close(']');
    out_.Key("script").StringOrNull(diagnosis.script());
    out_.Key("complete").Bool(diagnosis.complete());
    out_.Close('}');
  }

  void Worst(const v1::WorstElement& worst) {
    out_.Open('{');
    out_.Key("index").String(worst.index());
    out_.Key("expected").String(worst.expected());
    out_.Key("actual").String(worst.actual());
    out_.Key("rtol").Real(worst.rtol());
    out_.Key("atol").Real(worst.atol());
    out_.Key("category").String(worst.category());
    out_.Key("mismatched").Integer(worst.mismatched());
    out_.Key("elements").Integer(worst.elements());
    out_.Close('}');
  }

  void LeftOut(const v1::LeftOut& left) {
    out_.Open('{');
    out_.Key("reason").String(left.reason());
    out_.Key("count").Integer(left.count());
    out_.Key("trial").String(left.trial());
    out_.Key("call").String(left.call());
    out_.Key("detail").String(left.detail());
    out_.Close('}');
  }

  const RunRecord& run_;
  const v1::Selection& selection_;
  const std::string level_label_;
  JsonSink& out_;
};

}  // namespace

json ResultMetadata(const RunRecord& run, absl::Time now, std::string_view probe_artifact) {
  const RunFacts& facts = run.facts();
  const v1::Selection& selection = facts.plan_summary.selection();
  json dtypes;
  for (const std::string& dtype : selection.dtypes()) dtypes.push_back(TorchDtype(dtype));
  const int64_t good_probes = std::ranges::count_if(facts.probes, &v1::Probe::ok);
  const v1::RunEnd::Outcome outcome = facts.end.outcome();
  return {
      {"result_format_version", kResultFormatVersion},
      {"torchctsd_version", kVersion},
      {"device_name", facts.device.device_name()},
      {"hardware_key", facts.device.hardware_key()},
      {"pytorch_version", facts.device.pytorch_version()},
      {"run_id", facts.run_id.empty() ? json() : json(facts.run_id)},
      {"backend_build",
       facts.device.backend_build().empty() ? json() : json(facts.device.backend_build())},
      {"contract_source", ContractSource(facts.plan_summary.local_contract())},
      {"precision_settings", std::vector<std::string>(facts.device.precision_settings().begin(),
                                                      facts.device.precision_settings().end())},
      {"timestamp", Timestamp(now)},
      {"elapsed_sec", absl::ToDoubleSeconds(now - facts.started)},
      {"collect_only", false},
      {"validation", facts.spec.validation()},
      {"no_fallback", facts.spec.no_fallback()},
      {"report_skips", facts.report_skips},
      {"semantic_level", selection.max_level()},
      {"semantic_level_selection", LevelSelection(selection)},
      {"dtype_filter", dtypes},
      {"selection", SelectionFields(selection)},
      {"baseline", facts.baseline ? BaselineFields(*facts.baseline) : json()},
      {"models", ReadinessFields(run.scorecard().models)},
      {"skip_count", run.scorecard().total.not_run()},
      {"totals", Totals(run)},
      {"session_completed", run.finished()},
      {"outcome", OutcomeName(outcome)},
      {"outcome_message", ValidUtf8(facts.end.message())},
      {"harness_probe_total_count", facts.probes.size()},
      {"harness_probe_pass_count", good_probes},
      {"harness_probe_failure_count", std::ssize(facts.probes) - good_probes},
      {"harness_probe_failure_artifact", probe_artifact.empty() ? json() : json(probe_artifact)},
      {"backend_manifest_assertion", ManifestAssertion(run)},
      {kEvidenceKey, IsolationEvidence(run)},
  };
}

absl::Status EmitResult(const RunRecord& run, const json& metadata, JsonSink& out) {
  RecordWriter writer(run, out);
  out.Open('{');
  out.Key("metadata").Tree(metadata);
  out.Key("results").Open('{');
  RETURN_IF_ERROR(
      run.ForEachResult([&](const v1::PlannedCase& planned, const v1::CaseResult& result,
                            absl::Time finished) { writer.Result(planned, result, finished); }));
  out.Close('}');
  out.Key("skips").Open('{');
  for (const v1::PlannedCase& planned : run.plan()) {
    if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN &&
        planned.disposition() != v1::PlannedCase::DISPOSITION_DESELECTED) {
      writer.NotRun(planned);
    }
  }
  out.Close('}');
  out.Key("harness_probe_failures").Tree(ProbeFailures(run.facts()));
  out.Close('}');
  return absl::OkStatus();
}

}  // namespace torchcts
