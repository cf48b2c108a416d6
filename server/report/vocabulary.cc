#include "server/report/vocabulary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

namespace torchcts {
namespace {

using Row = std::pair<std::string_view, std::string_view>;

// The value of the first row whose key `name` starts with.
std::string_view ByPrefix(std::span<const Row> rows, std::string_view name,
                          std::string_view otherwise) {
  const auto row =
      std::ranges::find_if(rows, [&](const Row& row) { return name.starts_with(row.first); });
  return row == rows.end() ? otherwise : row->second;
}

}  // namespace

std::string_view StatusName(v1::Status status) {
  switch (status) {
    case v1::STATUS_PASS:
      return "PASS";
    case v1::STATUS_FAIL:
      return "FAIL";
    case v1::STATUS_SKIP:
      return "SKIP";
    default:
      return "ERROR";
  }
}

bool IsFailure(std::string_view status_name) {
  return status_name != "PASS" && status_name != "SKIP";
}

std::string_view ExecutionName(v1::Execution execution) {
  if (execution == v1::EXECUTION_NATIVE) return "native";
  return execution == v1::EXECUTION_FALLBACK ? "fallback" : "unknown";
}

std::string_view DispositionName(v1::PlannedCase::Disposition disposition) {
  switch (disposition) {
    case v1::PlannedCase::DISPOSITION_RUN:
      return "run";
    case v1::PlannedCase::DISPOSITION_SKIP_MARKED:
      return "skip_marked";
    case v1::PlannedCase::DISPOSITION_DESELECTED:
      return "deselected";
    default:
      return "filtered";
  }
}

std::string OutcomeName(v1::RunEnd::Outcome outcome) {
  if (outcome == v1::RunEnd::OUTCOME_UNSPECIFIED) return "running";
  return absl::AsciiStrToLower(absl::StripPrefix(v1::RunEnd::Outcome_Name(outcome), "OUTCOME_"));
}

std::string TorchDtype(std::string_view dtype) {
  return dtype.empty() || dtype == "any" ? "" : absl::StrCat("torch.", dtype);
}

std::string_view InputCondition(const v1::CaseInfo& info) {
  static constexpr Row kConditions[] = {
      {"forward", "clean"}, {"has_nan", "has_nan"}, {"has_inf", "has_inf"}};
  return ByPrefix(kConditions, info.check(), "");
}

std::string_view TestKind(const v1::CaseInfo& info) {
  static constexpr Row kKinds[] = {{"opinfo", "opinfo"}, {"generated", "generated"}};
  return ByPrefix(kKinds, info.suite(), "handwritten");
}

std::string_view FailureStage(const v1::Failure& failure) {
  static constexpr Row kStages[] = {
      {"wrong_", "comparison"},        {"stray_write", "comparison"},
      {"input_changed", "comparison"}, {"missing_error", "comparison"},
      {"transfer", "sync_or_copy"},    {"crash", "process"},
      {"worker_lost", "process"},      {"hang", "subprocess_timeout"},
  };
  return ByPrefix(kStages, failure.symptom(), "pytest_call");
}

std::string_view LevelModeName(const v1::Selection& selection) {
  if (selection.level_mode() == v1::Selection::LEVEL_MODE_EXACT) return "exact";
  return selection.level_mode() == v1::Selection::LEVEL_MODE_RANGE ? "range" : "cumulative";
}

std::string LevelLabel(const v1::Selection& selection) {
  if (selection.level_mode() == v1::Selection::LEVEL_MODE_RANGE) {
    return absl::StrCat("requested ", selection.min_level(), "..", selection.max_level());
  }
  const bool exact = selection.level_mode() == v1::Selection::LEVEL_MODE_EXACT;
  return absl::StrCat("requested ", exact ? "== " : "<= ", selection.max_level());
}

std::span<const std::string_view> ReasonGroups() {
  static constexpr std::string_view kGroups[] = {"manifest",     "selection",    "coverage",
                                                 "CPU contract", "backend pack", "known unsafe",
                                                 "runtime"};
  return kGroups;
}

std::string_view ReasonGroup(std::string_view reason) {
  static constexpr Row kGroups[] = {
      {"dtype_", "manifest"},
      {"capability_not_declared", "manifest"},
      {"op_excluded", "manifest"},
      {"container_format_not_supported", "manifest"},
      {"custom_container_decoder_not_declared", "manifest"},
      {"generated_no_manifest_enabled_dtypes", "manifest"},
      {"no_device_module", "manifest"},
      {"set_device_not_supported", "manifest"},
      {"oom_not_recoverable", "manifest"},
      {"device_count", "manifest"},
      {"resource_limit", "manifest"},
      {"semantic_level_", "selection"},
      {kOverBudget, "selection"},
      {"covered_by_narrower_dtype", "selection"},
      {"opinfo_no_selected_cases", "selection"},
      {"path_shape_no_selected_cases", "selection"},
      {"backend_gate_mismatch", "selection"},
      {"cpu_contract_", "CPU contract"},
      {"pending_backend_pack", "backend pack"},
      {"coverage_", "coverage"},
      {"pending_", "coverage"},
      {"excluded", "coverage"},
      {"backend_not_available", "coverage"},
      {"unavailable_in_pytorch_runtime", "coverage"},
      {"framework_bug", "known unsafe"},
      {"known_backend_crash", "known unsafe"},
  };
  return ByPrefix(kGroups, reason, "runtime");
}

bool IsSkipMarkedReason(std::string_view reason) {
  static constexpr std::string_view kReasons[] = {"capability_not_declared", "device_count",
                                                  "resource_limit",          "known_backend_crash",
                                                  "cpu_not_applicable",      "runtime_skip"};
  return std::ranges::find(kReasons, reason) != std::end(kReasons);
}

std::string Timestamp(absl::Time time) {
  return absl::FormatTime("%Y-%m-%dT%H:%M:%E6SZ", time, absl::UTCTimeZone());
}

}  // namespace torchcts
