#include "server/report/case_record.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

CaseRecord CommonRecord(const v1::CaseInfo& info) {
  return {.id = info.id(),
          .suite = info.suite(),
          .op = info.op(),
          .check = info.check(),
          .dtype = info.dtype() == "any" ? "" : info.dtype(),
          .capability = absl::StrJoin(info.capabilities(), ","),
          .input_condition = std::string(InputCondition(info)),
          .level = info.level(),
          .model = info.has_model() ? std::optional(info.model()) : std::nullopt};
}

std::optional<v1::ModelCalls> ReadModel(const json& fields) {
  if (!fields.is_object()) return std::nullopt;
  const auto count = [&](const char* key) {
    return static_cast<int64_t>(
        std::fmin(std::fmax(RealField(fields, key).value_or(0), 0), 0x1p53));
  };
  v1::ModelCalls model;
  model.set_recording(TextField(fields, "recording"));
  model.set_overload(TextField(fields, "operator"));
  model.set_calls(count("calls"));
  model.set_total_calls(count("total_calls"));
  model.set_incomplete(FlagField(fields, "incomplete"));
  return model;
}

CaseRecord CommonRecord(const std::string& id, const json& fields) {
  return {.id = id,
          .suite = TextField(fields, "suite"),
          .op = TextField(fields, "op"),
          .check = TextField(fields, "check"),
          .dtype = std::string(absl::StripPrefix(TextField(fields, "dtype"), "torch.")),
          .capability = TextField(fields, "capability"),
          .input_condition = TextField(fields, "input_condition"),
          .level = CountField(fields, "semantic_level"),
          .model = ReadModel(Field(fields, "model"))};
}

void ReadWorst(const json& fields, v1::WorstElement& worst) {
  worst.set_index(TextField(fields, "index"));
  worst.set_expected(TextField(fields, "expected"));
  worst.set_actual(TextField(fields, "actual"));
  worst.set_rtol(RealField(fields, "rtol").value_or(0));
  worst.set_atol(RealField(fields, "atol").value_or(0));
  worst.set_category(TextField(fields, "category"));
  worst.set_mismatched(CountField(fields, "mismatched"));
  worst.set_elements(CountField(fields, "elements"));
}

void ReadDiagnosis(const json& fields, v1::Diagnosis& diagnosis) {
  diagnosis.set_overload(TextField(fields, "overload"));
  diagnosis.set_call(TextField(fields, "call"));
  diagnosis.set_symptom(TextField(fields, "symptom"));
  diagnosis.set_script(TextField(fields, "script"));
  diagnosis.set_complete(FlagField(fields, "complete"));
  if (const json& needs = Field(fields, "needs"); needs.is_array()) {
    for (const json& given : needs) {
      v1::Diagnosis::Need& need = *diagnosis.add_needs();
      need.set_kind(TextField(given, "kind"));
      need.set_text(TextField(given, "text"));
    }
  }
}

// TorchCTS's records have no "failures", and say less.
void ReadFailure(const json& fields, CaseRecord& record) {
  const json& failures = Field(fields, "failures");
  const json& first = failures.is_array() && !failures.empty() ? failures.front() : fields;
  v1::Failure& failure = record.failure.emplace();
  failure.set_trial(TextField(first, "trial"));
  failure.set_call(TextField(first, "call"));
  failure.set_overload(TextField(first, "overload"));
  failure.set_symptom(TextField(first, "symptom"));
  failure.set_output_tail(TextField(first, "output_tail"));
  failure.set_shapes(TextField(fields, "shapes"));
  failure.set_error_type(TextField(fields, "error_type"));
  failure.set_message(TextField(fields, "error_message"));
  if (const json& worst = Field(first, "worst"); worst.is_object()) {
    ReadWorst(worst, *failure.mutable_worst());
  }
  if (const json& diagnosis = Field(first, "diagnosis"); diagnosis.is_object()) {
    ReadDiagnosis(diagnosis, *failure.mutable_diagnosis());
  }
  if (const json& process = Field(fields, "subprocess"); process.is_object()) {
    v1::Death& death = *failure.mutable_death();
    death.set_signal(TextField(process, "signal"));
    death.set_exit_code(CountField(process, "returncode"));
    death.set_timed_out(FlagField(process, "timed_out"));
    death.set_duration_seconds(RealField(process, "duration_seconds").value_or(0));
    failure.set_output_tail(TextField(process, "stderr_tail"));
  }
  record.rerun = TextField(first, "rerun");
}

}  // namespace

CaseRecord NotRunRecord(const v1::PlannedCase& planned) {
  CaseRecord record = CommonRecord(planned.info());
  record.skip_marked = planned.disposition() == v1::PlannedCase::DISPOSITION_SKIP_MARKED;
  record.reason = planned.reason();
  record.detail = planned.detail();
  return record;
}

CaseRecord ResultRecord(const v1::PlannedCase& planned, const v1::CaseResult& result,
                        std::string rerun) {
  CaseRecord record = CommonRecord(planned.info());
  record.status = StatusName(result.status());
  record.reason = result.skip_reason();
  record.detail = result.skip_detail();
  record.partial = !planned.trials().empty();
  record.trials = result.trials();
  for (const v1::LeftOut& left : result.left_out()) record.left_out[left.reason()] += left.count();
  if (result.has_max_error()) record.max_error = result.max_error();
  if (result.has_max_ulps()) record.max_ulps = result.max_ulps();
  record.quality_warning = result.quality_warning();
  record.execution = ExecutionName(result.execution());
  record.fallbacks.assign(result.fallbacks().begin(), result.fallbacks().end());
  if (IsFailure(record.status)) record.failure = MainFailure(result);
  record.rerun = std::move(rerun);
  return record;
}

CaseRecord NotRunRecord(const std::string& id, const json& fields) {
  CaseRecord record = CommonRecord(id, fields);
  record.reason = TextField(fields, "skip_reason");
  record.detail = TextField(fields, "detail");
  const std::string disposition = TextField(fields, "disposition");
  record.skip_marked =
      disposition.empty() ? IsSkipMarkedReason(record.reason) : disposition == "skip_marked";
  return record;
}

CaseRecord ResultRecord(const std::string& id, const json& fields) {
  CaseRecord record = CommonRecord(id, fields);
  record.status = TextField(fields, "status");
  if (record.status.empty()) record.status = "ERROR";
  record.reason = TextField(fields, "skip_reason");
  record.detail = TextField(fields, "skip_detail");
  record.partial = !Field(fields, "selected_trials").empty();
  record.trials = CountField(fields, "trials");
  if (const json& left_out = Field(fields, "left_out"); left_out.is_array()) {
    for (const json& left : left_out) {
      record.left_out[TextField(left, "reason")] += CountField(left, "count");
    }
  }
  record.max_error = RealField(fields, "maxerr");
  record.max_ulps = RealField(fields, "max_ulps");
  record.quality_warning = TextField(fields, "quality_warning");
  record.execution = TextField(fields, "execution");
  for (const json& overload : Field(fields, "fallbacks")) {
    if (overload.is_string()) record.fallbacks.push_back(overload);
  }
  if (IsFailure(record.status)) ReadFailure(fields, record);
  return record;
}

const json& Field(const json& object, std::string_view key) {
  static const json missing;
  const auto found = object.find(key);
  return found == object.end() ? missing : *found;
}

std::string TextField(const json& object, std::string_view key) {
  const json& value = Field(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<double> RealField(const json& object, std::string_view key) {
  const json& value = Field(object, key);
  if (value.is_number()) return value.get<double>();
  double number = 0;
  if (absl::SimpleAtod(TextField(object, key), &number)) return number;
  return std::nullopt;
}

int CountField(const json& object, std::string_view key) {
  const json& value = Field(object, key);
  if (!value.is_number_integer()) return 0;
  const int64_t count = value.get<int64_t>();
  return count < 0 || count > std::numeric_limits<int>::max() ? 0 : static_cast<int>(count);
}

bool FlagField(const json& object, std::string_view key) { return Field(object, key) == true; }

}  // namespace torchcts
