#include "cli/compare/run_outcomes.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <google/protobuf/util/json_util.h>

#include "cli/compare/path_shape_rows.h"
#include "proto/shared/status.h"
#include "server/plan/case_id.h"
#include "server/report/case_record.h"
#include "server/report/history.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

// The cases that these hold back wait for another flag, as deselected ones do.
constexpr std::string_view kUnaskedReasons[] = {"covered_by_narrower_dtype", "pending_backend_pack",
                                                kOverBudget};

CaseOutcome::Kind KindOf(std::string_view status) {
  if (IsFailure(status)) return CaseOutcome::kFailed;
  return status == "PASS" ? CaseOutcome::kPassed : CaseOutcome::kNotRun;
}

CaseOutcome FromRecord(const json& fields, bool has_result) {
  CaseOutcome outcome = {
      .kind = has_result ? KindOf(TextField(fields, "status")) : CaseOutcome::kNotRun,
      .partial = !Field(fields, "selected_trials").empty(),
      .trials = CountField(fields, "trials"),
      .reason = TextField(fields, "skip_reason"),
      .op = TextField(fields, "op"),
      .contract_key = TextField(fields, "contract_key"),
      .level = CountField(fields, "semantic_level")};
  if (outcome.kind != CaseOutcome::kFailed) return outcome;
  outcome.signature.failed_trials = CountField(fields, "failed_trials");
  const json& failures = Field(fields, "failures");
  if (!failures.is_array()) {
    // TorchCTS has no symptoms.
    const std::string type = TextField(fields, "error_type");
    outcome.signature.symptoms = {type.empty() ? "failed" : type};
  } else if (failures.empty()) {
    outcome.signature.symptoms = SignatureOf({}).symptoms;
  } else {
    outcome.overload = TextField(failures.front(), "overload");
    for (const json& failure : failures) {
      outcome.signature.symptoms.insert(TextField(failure, "symptom"));
    }
  }
  return outcome;
}

CaseOutcome FromPlan(const v1::PlannedCase& planned) {
  return {.kind = CaseOutcome::kNotRun,
          .partial = !planned.trials().empty(),
          .reason = planned.reason(),
          .op = planned.info().op(),
          .contract_key = planned.info().contract_key(),
          .level = planned.info().level()};
}

// An id does not tell whether its operator is an overload, an OpInfo or an OpInfo's variant.
std::vector<std::string> PossibleOps(const v1::CaseInfo& info) {
  const std::string_view name = OperatorPart(info.id());
  std::vector<std::string> ops = {std::string(name)};
  if (info.suite() != "opinfo") {
    ops.push_back(absl::StrCat(kAtenPrefix, absl::StripSuffix(name, ".default")));
  }
  for (size_t dot = name.find('.'); dot != name.npos; dot = name.find('.', dot + 1)) {
    ops.emplace_back(name.substr(0, dot));
  }
  return ops;
}

bool WasBudgetSpent(const json& metadata) {
  return TextField(metadata, "outcome") == OutcomeName(v1::RunEnd::OUTCOME_BUDGET_SPENT);
}

bool WantsWhole(const Selector::Choice& choice) {
  return choice.reason.empty() && choice.trials.empty();
}

}  // namespace

std::string Describe(const CaseOutcome& outcome) {
  switch (outcome.kind) {
    case CaseOutcome::kPassed:
      return "passed";
    case CaseOutcome::kFailed:
      return Describe(outcome.signature);
    case CaseOutcome::kNotRun:
      if (outcome.reason == CaseOutcome::kAbsent) return "is not in the plan";
      return absl::StrCat("did not run (", outcome.reason, ")");
    default:
      return "was not selected";
  }
}

v1::CaseInfo InfoOfId(const std::string& id) {
  std::vector<std::string> parts = absl::StrSplit(id, '/');
  parts.resize(4);
  v1::CaseInfo info;
  info.set_id(id);
  info.set_suite(parts[0]);
  info.set_op(parts[1]);
  info.set_check(parts[2]);
  info.set_dtype(parts[3]);
  if (!IsPathShape(info)) return info;
  if (const std::optional<PathShapeRow> row = FindPathShape(parts[1])) {
    info.set_op(row->op);
    info.mutable_labels()->Assign(row->labels.begin(), row->labels.end());
  } else {
    // A row that has left the corpus is missed by a run of the usual tiers.
    info.add_labels(absl::StrCat("resource_tier=", DefaultTiers().front()));
  }
  return info;
}

std::optional<v1::Selection> SelectionOf(const json& metadata) {
  const json& fields = Field(metadata, "selection");
  v1::Selection selection;
  if (!fields.is_object() ||
      !google::protobuf::util::JsonStringToMessage(fields.dump(), &selection).ok()) {
    return std::nullopt;
  }
  return selection;
}

absl::StatusOr<RunOutcomes> RunOutcomes::Read(const std::filesystem::path& path) {
  std::filesystem::path file = path;
  if (std::error_code ignored; std::filesystem::is_directory(path, ignored)) {
    const absl::StatusOr<std::filesystem::path> newest = NewestLatestFile(path);
    if (!newest.ok()) {
      return absl::NotFoundError(absl::StrCat("there is no *_latest.json in ", path.string(),
                                              "; give a results directory, or a result's file"));
    }
    file = *newest;
  }
  std::map<std::string, CaseOutcome> recorded;
  const auto reader = [&recorded](bool has_result) {
    return [&recorded, has_result](const std::string& id, const json& fields) {
      // TorchCTS may list a skipped case in both sections.
      if (has_result || !recorded.contains(id)) recorded[id] = FromRecord(fields, has_result);
    };
  };
  ASSIGN_OR_RETURN(const ResultFile read,
                   ReadResultFile(file, {.result = reader(true), .skip = reader(false)}));
  const json& metadata = read.metadata;
  return RunOutcomes({.path = read.path,
                      .device = TextField(metadata, "device_name"),
                      .pytorch_version = TextField(metadata, "pytorch_version"),
                      .selection = SelectionOf(metadata),
                      .finished = FlagField(metadata, "session_completed"),
                      .budget_spent = WasBudgetSpent(metadata),
                      .ours = metadata.contains("result_format_version")},
                     std::move(recorded));
}

absl::StatusOr<RunOutcomes> RunOutcomes::Of(const RunRecord& run) {
  std::map<std::string, CaseOutcome> recorded;
  for (const v1::PlannedCase& planned : run.plan()) {
    if (planned.disposition() == v1::PlannedCase::DISPOSITION_FILTERED ||
        planned.disposition() == v1::PlannedCase::DISPOSITION_SKIP_MARKED) {
      recorded[planned.info().id()] = FromPlan(planned);
    }
  }
  RETURN_IF_ERROR(run.ForEachResult(
      [&](const v1::PlannedCase& planned, const v1::CaseResult& result, absl::Time) {
        CaseOutcome& outcome = recorded[result.id()] = FromPlan(planned);
        outcome.kind = KindOf(StatusName(result.status()));
        outcome.trials = result.trials();
        outcome.reason = result.skip_reason();
        if (outcome.kind == CaseOutcome::kFailed) outcome.signature = SignatureOf(result);
      }));
  const RunFacts& facts = run.facts();
  return RunOutcomes({.device = facts.device.device_name(),
                      .pytorch_version = facts.device.pytorch_version(),
                      .selection = facts.plan_summary.selection(),
                      .finished = run.finished() && facts.plan_summary.has_selection()},
                     std::move(recorded));
}

RunOutcomes::RunOutcomes(Facts facts, std::map<std::string, CaseOutcome> recorded)
    : facts_(std::move(facts)), recorded_(std::move(recorded)) {
  if (!facts_.selection) return;
  if (auto selector = Selector::Create(*facts_.selection); selector.ok()) {
    selector_ = *std::move(selector);
  }
}

CaseOutcome RunOutcomes::Find(const std::string& id) {
  const auto found = recorded_.find(id);
  if (found == recorded_.end()) {
    if (!facts_.finished || !WouldSelect(id)) return {};
    return {.kind = CaseOutcome::kNotRun, .reason = CaseOutcome::kAbsent};
  }
  const CaseOutcome& outcome = found->second;
  return outcome.kind != CaseOutcome::kNotRun || AskedFor(id, outcome) ? outcome : CaseOutcome();
}

// Only flags narrow what is asked for. Were the manifest's level to do so, lowering it would hide
// known failures. The reason cannot tell the level, since a case has the first that applies.
bool RunOutcomes::AskedFor(const std::string& id, const CaseOutcome& outcome) {
  if (outcome.partial || Contains(kUnaskedReasons, outcome.reason)) return false;
  if (!selector_) return !outcome.reason.starts_with("semantic_level_");
  v1::CaseInfo info = InfoOfId(id);
  info.set_op(outcome.op);
  if (!selector_->Choose(info).trials.empty()) return false;
  const v1::Selection& levels = *facts_.selection;
  return levels.level_mode() == v1::Selection::LEVEL_MODE_UNSPECIFIED ||
         (outcome.level >= levels.min_level() && outcome.level <= levels.max_level());
}

// Deselected cases are not listed, so only the selection can tell them from those that are gone.
bool RunOutcomes::WouldSelect(const std::string& id) {
  if (!selector_) return false;
  v1::CaseInfo info = InfoOfId(id);
  if (IsPathShape(info)) return WantsWhole(selector_->Choose(info));
  return std::ranges::all_of(PossibleOps(info), [&](const std::string& op) {
    info.set_op(op);
    return WantsWhole(selector_->Choose(info));
  });
}

}  // namespace torchcts
