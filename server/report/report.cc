#include "server/report/report.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "proto/shared/status.h"
#include "server/manifest/names.h"
#include "server/report/failure_text.h"
#include "server/report/markdown.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;
using Rows = std::vector<MarkdownRow>;

// Below this a run is a slice, and its claimed share would mislead.
constexpr int kScoredRunCases = 19000;
constexpr size_t kListedRows = 100;

std::string Text(int64_t number) { return absl::StrCat(number); }

std::string Share(int64_t part, int64_t whole) {
  if (whole == 0) return "";
  return absl::StrFormat("%.1f%%", 100 * static_cast<double>(part) / static_cast<double>(whole));
}

std::string Section(std::string_view title, std::string_view body) {
  return absl::StrCat("## ", title, "\n\n", body);
}

std::string ShortTable(const MarkdownRow& header, std::span<const MarkdownRow> rows) {
  if (rows.size() <= kListedRows) return MarkdownTable(header, rows);
  return absl::StrCat(MarkdownTable(header, rows.first(kListedRows)), "And ",
                      rows.size() - kListedRows, " more.\n\n");
}

MarkdownRow CountsRow(std::string name, const Counts& counts) {
  return {std::move(name),     Text(counts.passed),  Text(counts.failed),
          Text(counts.errors), Text(counts.skipped), Text(counts.not_run())};
}

std::string CountsTable(const std::string& subject, const Rows& rows) {
  return MarkdownTable({subject, "Passed", "Failed", "Errors", "Skipped", "Not run"}, rows);
}

std::string CountsTable(const std::string& subject, const std::map<std::string, Counts>& counts) {
  Rows rows;
  for (const auto& [name, entry] : counts) rows.push_back(CountsRow(MarkdownCode(name), entry));
  return CountsTable(subject, rows);
}

std::string Title(const json& metadata) {
  const std::string device = TextField(metadata, "device_name");
  const bool plain =
      std::ranges::all_of(device, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  return absl::StrCat("# Validator Scorecard for ", plain ? device : MarkdownCode(device), "\n\n");
}

std::string Standing(const json& metadata) {
  std::string out;
  if (FlagField(metadata, "validation")) {
    out += "**A check of the harness on CPU. It says nothing about an accelerator.**\n\n";
  }
  if (TextField(metadata, "contract_source") == ContractSource(/*local=*/true)) {
    absl::StrAppend(&out, "**", kLocalContractNotice, "**\n\n");
  }
  if (!FlagField(metadata, "session_completed")) {
    return absl::StrCat(out, "**This run did not finish, so its results are partial.** ",
                        MarkdownCode(TextField(metadata, "outcome_message")), "\n\n");
  }
  if (TextField(metadata, "outcome") == OutcomeName(v1::RunEnd::OUTCOME_BUDGET_SPENT)) {
    absl::StrAppend(&out, "**Not all was tested.** ",
                    MarkdownCode(TextField(metadata, "outcome_message")), "\n\n");
  }
  const json& assertion = Field(metadata, "backend_manifest_assertion");
  const int claimed = CountField(assertion, "asserted_test_count");
  const int runnable = CountField(assertion, "total_runnable_test_count");
  if (runnable < kScoredRunCases) return out;
  return absl::StrFormat("%sThe manifest claims **%s** of the runnable cases: %d of %d.\n\n", out,
                         Share(claimed, runnable), claimed, runnable);
}

std::string Header(const json& metadata, const Scorecard& card) {
  const auto field = [&](const char* key) { return MarkdownCode(TextField(metadata, key)); };
  const Rows run = {{field("device_name"), field("hardware_key"), field("pytorch_version"),
                     field("timestamp"),
                     absl::StrFormat("%.1f s", RealField(metadata, "elapsed_sec").value_or(0))}};
  const Counts& total = card.total;
  MarkdownRow names = {"Passed", "Failed", "Errors", "Skipped", "Filtered", "Skip-marked"};
  Rows sums = {{Text(total.passed), Text(total.failed), Text(total.errors), Text(total.skipped),
                Text(total.filtered), Text(total.skip_marked)}};
  // TorchCTS's files do not tell the rest.
  const json& totals = Field(metadata, "totals");
  if (totals.is_object()) {
    names.insert(names.end(), {"Deselected", "Unfinished", "Trials compared"});
    sums[0].insert(sums[0].end(), {Text(CountField(totals, "deselected")),
                                   Text(CountField(totals, "unfinished")), Text(card.trials)});
  }
  std::string out = MarkdownTable({"Backend", "Hardware", "PyTorch", "Run", "Duration"}, run) +
                    MarkdownTable(names, sums);
  const auto list = [&](std::string_view lead, const std::map<std::string, int64_t>& counts) {
    if (counts.empty() || !totals.is_object()) return;
    const auto item = [](std::string* text, const auto& entry) {
      absl::StrAppend(text, entry.second, " ", MarkdownCode(entry.first));
    };
    absl::StrAppend(&out, lead, absl::StrJoin(counts, ", ", item), ".\n\n");
  };
  list("Passed cases by who did the work: ", card.passes_by_execution);
  list("Trials left out, which count neither way: ", card.left_out);
  return out;
}

std::string OperatorCoverage(const Scorecard& card) {
  Rows rows;
  const auto add = [&](std::string name, const auto& holds) {
    const int64_t count = std::ranges::count_if(
        card.operators, [&](const auto& entry) { return holds(entry.second); });
    rows.push_back({std::move(name), Text(count), Share(count, std::ssize(card.operators))});
  };
  add("In this run", [](const auto&) { return true; });
  add("With a pass", [](const auto& op) { return op.counts.passed > 0; });
  add("With a failure or an error", [](const auto& op) { return op.counts.bad() > 0; });
  uint32_t bit = 1;
  for (const std::string_view group : ReasonGroups()) {
    add(absl::StrCat("With a case not run: ", group),
        [&](const auto& op) { return (op.reason_groups & bit) != 0; });
    bit <<= 1;
  }
  return MarkdownTable({"OpInfo operators", "Count", "Share"}, rows);
}

std::string Regressions(const Scorecard& card, const Baseline& baseline) {
  std::string out;
  if (!baseline.problem.empty()) out = "Passed over: " + MarkdownCode(baseline.problem) + "\n\n";
  if (baseline.name.empty()) return out + "There is no earlier run to compare with.\n\n";
  Rows failures, worse, fixes;
  int64_t shared = 0;
  for (const auto& [id, now] : card.outcomes) {
    const auto earlier = baseline.outcomes.find(id);
    if (earlier == baseline.outcomes.end()) continue;
    ++shared;
    const Outcome& before = earlier->second;
    if (now.failed != before.failed) {
      (now.failed ? failures : fixes)
          .push_back({MarkdownCode(id), now.failed ? "new failure" : "fixed"});
    } else if (!now.failed && now.IsLessExactThan(before)) {
      worse.push_back({MarkdownCode(id), absl::StrFormat("maxerr grew from %.3g to %.3g",
                                                         *before.max_error, *now.max_error)});
    }
  }
  absl::StrAppendFormat(
      &out, "Of %d cases that also ran in %s: %d newly failing, %d less exact, %d fixed.\n\n",
      shared, MarkdownCode(baseline.name), failures.size(), worse.size(), fixes.size());
  for (Rows* rows : {&failures, &worse, &fixes}) {
    std::ranges::sort(*rows);
    if (!rows->empty()) out += ShortTable({"Case", "Change"}, *rows);
  }
  return out;
}

std::string Capabilities(const Scorecard& card) {
  Rows rows;
  for (const std::string_view capability : CapabilityNames()) {
    const std::string name(capability);
    const auto found = card.by_capability.find(name);
    const Counts counts = found == card.by_capability.end() ? Counts() : found->second;
    const bool declined = counts.results() == 0 && card.declined_capabilities.contains(name);
    rows.push_back(CountsRow(MarkdownCode(name) + (declined ? " (not claimed)" : ""), counts));
  }
  return CountsTable("Capability", rows);
}

std::string Levels(const json& metadata, const Scorecard& card) {
  Rows rows;
  for (const auto& [level, counts] : card.by_level) rows.push_back(CountsRow(Text(level), counts));
  const std::string label = TextField(Field(metadata, "semantic_level_selection"), "label");
  return absl::StrCat(MarkdownCode(label), "\n\n", CountsTable("Level", rows));
}

std::string QualityWarnings(const Scorecard& card) {
  Rows rows;
  for (const auto& [id, warning] : card.quality_warnings) {
    rows.push_back({MarkdownCode(id), MarkdownCode(warning)});
  }
  return ShortTable({"Case", "Warning"}, rows);
}

std::string FirstOperators(const std::set<std::string>& operators) {
  constexpr size_t kNamedOperators = 12;
  std::vector<std::string> names;
  for (const std::string& op : operators) {
    if (names.size() == kNamedOperators) {
      names.push_back(absl::StrCat("and ", operators.size() - kNamedOperators, " more"));
      break;
    }
    names.push_back(MarkdownCode(op));
  }
  return absl::StrJoin(names, ", ");
}

std::string Reach(const Scorecard& card) {
  Rows rows;
  for (const auto& [check, operators] : card.reach) {
    std::set<std::string> missed;
    for (const auto& [op, reached] : operators) {
      if (!reached) missed.insert(op);
    }
    rows.push_back({MarkdownCode(check), Text(std::ssize(operators) - std::ssize(missed)),
                    FirstOperators(missed)});
  }
  return MarkdownTable({"Check", "Operators reached", "Not reached in any dtype"}, rows);
}

std::string Causes(const Scorecard& card) {
  constexpr size_t kShownInFull = 10;
  const std::vector<Cause> causes = card.causes.Rank();
  Rows bugs, gaps;
  std::string details;
  for (size_t i = 0; i < causes.size(); ++i) {
    const Cause& cause = causes[i];
    (cause.kind == Cause::kUnsupported ? gaps : bugs)
        .push_back({Text(static_cast<int64_t>(i) + 1), Text(std::ssize(cause.cases)),
                    MarkdownCode(cause.title), FirstOperators(cause.overloads),
                    MarkdownCode(cause.example.id)});
    if (i >= kShownInFull) continue;
    const v1::Failure& failure = *cause.example.failure;
    absl::StrAppend(
        &details, "### ", i + 1, ". ", MarkdownCode(cause.title), "\n\n",
        MarkdownBlock(DescribeFailure(failure, cause.example.rerun, /*with_traceback=*/false)),
        failure.diagnosis().script().empty() ? "" : MarkdownBlock(failure.diagnosis().script()));
  }
  const MarkdownRow header = {"Rank", "Cases", "Cause", "Overloads", "Example"};
  return absl::StrCat(bugs.empty() ? "" : "Bugs:\n\n" + ShortTable(header, bugs),
                      gaps.empty() ? "" : "Not supported:\n\n" + ShortTable(header, gaps), details);
}

// A full run has thirty models, so it lists only what keeps each from running natively.
std::string Models(const json& metadata, const std::vector<Readiness>& models) {
  constexpr size_t kListedInFullRun = 10;
  const bool were_asked_for = !Field(Field(metadata, "selection"), "recordings").empty();
  Rows verdicts;
  std::string details;
  for (const Readiness& model : models) {
    verdicts.push_back({MarkdownCode(model.recording), MarkdownCode(model.dtype), Text(model.calls),
                        model.Sentence()});
    Rows rows;
    for (const Readiness::Operator& op : model.operators) {
      const bool is_fine = op.state > Readiness::Operator::kUntested;
      if (!were_asked_for && (is_fine || rows.size() == kListedInFullRun)) break;
      rows.push_back({op.NeedsWork() ? Text(std::ssize(rows) + 1) : "", MarkdownCode(op.overload),
                      std::string(op.StateName()), Text(op.calls), model.ShareOf(op),
                      FirstOperators(op.holds_up), is_fine ? "" : MarkdownCode(op.example),
                      MarkdownCode(op.detail)});
    }
    if (rows.empty()) continue;
    absl::StrAppend(
        &details, "### ", MarkdownCode(model.recording), " in ", MarkdownCode(model.dtype), "\n\n",
        MarkdownTable({"Next", "Operator", "State", "Calls", "Share", "Holds up", "Case", "Why"},
                      rows));
  }
  return MarkdownTable({"Model", "Dtype", "Calls", "Verdict"}, verdicts) + details;
}

std::string Failures(const Scorecard& card) {
  std::string out = card.listed_failures.empty() ? "None.\n\n" : "";
  if (card.total.bad() > std::ssize(card.listed_failures)) {
    absl::StrAppendFormat(&out, "The first %d of %d follow. The result file has them all.\n\n",
                          card.listed_failures.size(), card.total.bad());
  }
  for (const auto& [id, record] : card.listed_failures) {
    absl::StrAppend(
        &out, "### ", record.status == "FAIL" ? "FAIL " : "ERROR ", MarkdownCode(id), "\n\n",
        MarkdownBlock(DescribeFailure(*record.failure, record.rerun, /*with_traceback=*/false)));
  }
  return out;
}

std::string Audit(const Scorecard& card) {
  std::vector<const Scorecard::NotRun*> cases;
  std::map<std::string_view, int64_t> by_reason;
  for (const Scorecard::NotRun& entry : card.not_run) {
    cases.push_back(&entry);
    ++by_reason[entry.reason];
  }
  std::ranges::sort(cases, [](const auto* a, const auto* b) { return *a < *b; });
  Rows reasons, rows;
  for (const auto& [reason, count] : by_reason) {
    reasons.push_back({MarkdownCode(reason), std::string(ReasonGroup(reason)), Text(count)});
  }
  for (const Scorecard::NotRun* entry : cases) {
    rows.push_back(
        {MarkdownCode(entry->id), MarkdownCode(entry->reason), MarkdownCode(entry->detail)});
  }
  if (rows.empty()) return "Every selected case ran.\n\n";
  return MarkdownTable({"Reason", "Group", "Cases"}, reasons) +
         MarkdownTable({"Case", "Reason", "Detail"}, rows);
}

}  // namespace

std::string RenderReport(const json& metadata, const Scorecard& card, const Baseline& baseline,
                         bool with_audit) {
  const std::vector<Readiness> models = card.models.Assess();
  std::string out =
      absl::StrCat(Title(metadata), Standing(metadata), Header(metadata, card),
                   models.empty() ? "" : Section("MODEL READINESS", Models(metadata, models)),
                   card.total.bad() == 0 ? "" : Section("CAUSES", Causes(card)),
                   Section("OPERATOR COVERAGE", OperatorCoverage(card)),
                   Section("REGRESSIONS SINCE LAST RUN", Regressions(card, baseline)),
                   Section("CAPABILITY RESULTS", Capabilities(card)),
                   Section("DTYPE COVERAGE", CountsTable("Dtype", card.by_dtype)),
                   Section("SEMANTIC LEVELS", Levels(metadata, card)),
                   Section("IEEE 754 COMPLIANCE", CountsTable("Inputs", card.by_special_value)),
                   card.reach.empty() ? "" : Section("REACH OF EACH CHECK", Reach(card)),
                   Section("QUALITY WARNINGS", QualityWarnings(card)),
                   Section("FAILURE RECORDS", Failures(card)),
                   with_audit ? Section("Not-Run Audit", Audit(card)) : "");
  out.pop_back();
  return out;
}

absl::StatusOr<FileReport> ReportFromFile(const std::filesystem::path& path, bool with_audit) {
  ASSIGN_OR_RETURN(const LoadedResult result, LoadResult(path, [](const CaseRecord&) {}));
  with_audit = with_audit || FlagField(result.metadata, "report_skips");
  return FileReport{.text = RenderReport(result.metadata, result.card, result.baseline, with_audit),
                    .path = result.report_stem.native() + ".md"};
}

absl::StatusOr<LoadedResult> LoadResult(const std::filesystem::path& path,
                                        absl::FunctionRef<void(const CaseRecord&)> visit) {
  Scorecard card;
  const auto add = [&](CaseRecord record) {
    visit(record);
    card.Add(std::move(record));
  };
  const RecordHandlers handlers = {
      .result = [&](const std::string& id, const json& fields) { add(ResultRecord(id, fields)); },
      .skip = [&](const std::string& id, const json& fields) { add(NotRunRecord(id, fields)); }};
  ASSIGN_OR_RETURN(ResultFile file, ReadResultFile(path, handlers));

  const std::string prefix = FilePrefix(TextField(file.metadata, "hardware_key"));
  Baseline baseline;
  const auto wanted = [&](const std::string& id) { return card.outcomes.contains(id); };
  std::filesystem::path folder =
      std::filesystem::absolute(file.path).lexically_normal().parent_path();
  if (folder.native().ends_with("_history")) {
    baseline = LoadBaseline(folder, wanted, file.path.filename().native());
    folder = folder.parent_path();
  } else if (file.path.native().ends_with("_latest.json")) {
    baseline = LoadBaseline(folder / (prefix + "_history"), wanted);
  }
  return LoadedResult{std::move(file.metadata), std::move(card), std::move(baseline),
                      folder / (prefix + "_report")};
}

}  // namespace torchcts
