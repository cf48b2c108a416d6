#include "server/page/run_page.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <nlohmann/json.hpp>

#include "proto/shared/text.h"
#include "server/page/document.h"
#include "server/page/failure_detail.h"
#include "server/report/baseline_verdict.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

constexpr std::string_view kStyles[] = {"summary.css", "plots.css", "cases.css"};
constexpr std::string_view kScripts[] = {
    "model.js",     "view.js",   "gate.js",    "verdict.js", "causes.js", "map.js",    "ulps.js",
    "execution.js", "models.js", "not_run.js", "changes.js", "cases.js",  "detail.js", "run.js"};

// What 100,000 cases, or fewer, may take of the file. With their columns that is under 10 MB.
constexpr size_t kBudgetCases = 100'000;
constexpr size_t kNoteBudget = 2'000'000;
constexpr size_t kTextBudget = 7'500'000;
// The JSON of one block: a click unpacks it at once.
constexpr size_t kBlockBytes = 256 << 10;
constexpr size_t kHeldBytesOfKind = 64 << 20;
constexpr size_t kLineBytes = 300;
constexpr size_t kNamedOverloads = 12;
constexpr size_t kNamedCases = 3;

// Control characters are written out, since a browser too obeys those that reorder text.
std::string Line(std::string_view text) { return TerminalSafe(TextHead(text, kLineBytes)); }

std::string_view KindName(Cause::Kind kind) {
  switch (kind) {
    case Cause::kWrong:
      return "wrong";
    case Cause::kCrash:
      return "crash";
    case Cause::kUnsupported:
      return "unsupported";
    case Cause::kRaised:
      break;
  }
  return "raised";
}

std::string_view StateOf(const CaseRecord& record) {
  if (record.failure) return KindName(KindOf(*record.failure));
  if (record.status.empty()) return "not_run";
  return record.status == "PASS" ? "passed" : "skipped";
}

// As the Markdown report has it. Empty for a case that is not in both runs.
std::string_view ChangeOf(const std::string& id, const Outcomes& outcomes,
                          const Outcomes& earlier) {
  const auto now = outcomes.find(id);
  const auto then = earlier.find(id);
  if (now == outcomes.end() || then == earlier.end()) return "";
  const Outcome& before = then->second;
  if (now->second.failed) return before.failed ? "still" : "broken";
  if (before.failed) return "fixed";
  return now->second.IsLessExactThan(before) ? "worse" : "same";
}

// Rounded up to three digits, so that it stays on its side of a plot's bounds. -1: not finite.
std::string UlpsText(std::optional<double> ulps) {
  if (!ulps) return "null";
  if (!std::isfinite(*ulps) || *ulps > 1e300) return "-1";
  if (*ulps < 1e-300) return "0";
  const double unit = std::pow(10, std::floor(std::log10(*ulps)) - 2);
  return absl::StrFormat("%.3g", std::ceil(*ulps / unit - 1e-9) * unit);
}

json Facts(const json& metadata) {
  json facts;
  for (const char* key : {"device_name", "hardware_key", "pytorch_version", "timestamp", "run_id",
                          "backend_build", "outcome", "outcome_message", "contract_source"}) {
    facts[key] = Line(TextField(metadata, key));
  }
  for (const char* key : {"session_completed", "validation", "no_fallback"}) {
    facts[key] = FlagField(metadata, key);
  }
  for (const char* key : {"deselected", "unfinished"}) {
    facts[key] = CountField(Field(metadata, "totals"), key);
  }
  facts["seconds"] = RealField(metadata, "elapsed_sec").value_or(0);
  facts["levels"] = Line(TextField(Field(metadata, "semantic_level_selection"), "label"));
  return facts;
}

// How the run stood to its file of known failures. Null if it had none.
json Gate(const json& metadata) {
  const json& verdict = Field(metadata, "baseline");
  if (!verdict.is_object()) return nullptr;
  // These may have no row, so they are named.
  const json& vanished = Field(verdict, "vanished");
  json names = json::array();
  for (const json& id : vanished) {
    if (id.is_string() && names.size() < kNamedCases) names.push_back(Line(id.get<std::string>()));
  }
  return {{"file", Line(TextField(verdict, "file"))},
          {"passed", FlagField(verdict, "passed")},
          {"vanished", vanished.size()},
          {"vanished_names", names}};
}

// By id, the cases that differ from that file.
absl::flat_hash_map<std::string, std::string_view> Differences(const json& metadata) {
  absl::flat_hash_map<std::string, std::string_view> kinds;
  for (const std::string_view kind : BaselineVerdict::kKindNames) {
    for (const json& id : Field(Field(metadata, "baseline"), kind)) {
      if (id.is_string()) kinds[id.get<std::string>()] = kind;
    }
  }
  return kinds;
}

}  // namespace

int RunPage::Word(std::string_view text) {
  const auto [place, is_new] = word_places_.try_emplace(text, static_cast<int>(words_.size()));
  if (is_new) words_.push_back(Line(text));
  return place->second;
}

void RunPage::Add(const CaseRecord& record) {
  Row& row = rows_.emplace_back(Row{.id = record.id,
                                    .state = Word(StateOf(record)),
                                    .op = Word(record.op),
                                    .dtype = Word(record.dtype),
                                    .suite = Word(record.suite),
                                    .execution = Word(record.execution),
                                    .reason = Word(record.reason),
                                    .trials = record.trials,
                                    .ulps = record.max_ulps});
  partial_cases_ += record.partial;
  const std::string note =
      record.failure ? FailureHeadline(*record.failure)
                     : Line(record.status == "PASS" ? record.quality_warning : record.detail);
  if (!note.empty()) row.note = json(note).dump();
  if (!record.failure) return;
  size_t& held = detail_bytes_[KindOf(*record.failure)];
  if (held >= kHeldBytesOfKind) return;
  row.detail = FailureDetail(*record.failure, record.rerun);
  row.detail.shrink_to_fit();
  held += row.detail.size();
}

RunPage::Row& RunPage::Find(const std::string& id) {
  return *std::ranges::lower_bound(rows_, id, {}, &Row::id);
}

json RunPage::PlaceInCauses(const Scorecard& card) {
  absl::flat_hash_map<int, int> by_reason;
  for (Row& row : rows_) row.place = by_reason[row.reason]++;
  json causes = json::array();
  for (const Cause& cause : card.causes.Rank()) {
    int place = 0;
    for (const std::string& id : cause.cases) {
      Row& row = Find(id);
      row.cause = static_cast<int>(causes.size());
      row.place = ++place;
    }
    Row& example = Find(cause.example.id);
    example.place = 0;
    example.detail = FailureDetail(*cause.example.failure, cause.example.rerun);
    json overloads = json::array();
    for (const std::string& name : cause.overloads) {
      if (overloads.size() < kNamedOverloads) overloads.push_back(Line(name));
    }
    causes.push_back(
        {{"kind", KindName(cause.kind)},
         {"title", cause.title},
         {"cases", cause.cases.size()},
         {"overloads", overloads},
         {"overload_count", cause.overloads.size()},
         {"dtype_count", cause.dtypes.size()},
         {"has_script", !cause.example.failure->diagnosis().script().empty()},
         {"example", std::ranges::lower_bound(rows_, example.id, {}, &Row::id) - rows_.begin()}});
  }
  return causes;
}

json RunPage::Models(const Scorecard& card) {
  json models = ReadinessFields(card.models);
  const auto make_safe = [](json& text) { text = Line(text.get<std::string>()); };
  for (json& model : models) {
    for (const char* key : {"recording", "dtype"}) make_safe(model[key]);
    for (json& op : model["operators"]) {
      const std::string id = op["case"];
      op["place"] = std::ranges::lower_bound(rows_, id, {}, &Row::id) - rows_.begin();
      op.erase("case");
      for (const char* key : {"operator", "detail"}) make_safe(op[key]);
      std::ranges::for_each(op["holds_up"], make_safe);
    }
  }
  return models;
}

std::vector<int> RunPage::Pack(std::string_view name, std::string Row::* field, size_t budget,
                               std::string& blocks) const {
  std::vector<int> order;
  for (int i = 0; i < std::ssize(rows_); ++i) {
    if (!(rows_[i].*field).empty()) order.push_back(i);
  }
  // Each cause's example, then its first 15, its first 255 and so on: what is dropped is the tail
  // of the largest causes. Within such a round neighbours are alike, and so pack well.
  std::ranges::stable_sort(order, {}, [&](int i) {
    return (std::bit_width(static_cast<unsigned>(rows_[i].place)) + 3) / 4;
  });
  std::vector<int> homes(rows_.size(), -1);
  const size_t limit = blocks.size() + budget;
  for (int number = 0, next = 0; next < std::ssize(order); ++number) {
    const int first = next;
    std::vector<int> steps;
    std::string values;
    for (; next < std::ssize(order) && values.size() < kBlockBytes; ++next) {
      steps.push_back(order[next] - (next == first ? 0 : order[next - 1]));
      absl::StrAppend(&values, next == first ? "" : ",", rows_[order[next]].*field);
    }
    const std::string block = DataBlock(
        name,
        absl::StrCat(R"({"steps":[)", absl::StrJoin(steps, ","), R"(],"values":[)", values, "]}"));
    if (blocks.size() + block.size() > limit) break;
    blocks += block;
    for (int i = first; i < next; ++i) homes[order[i]] = number;
  }
  return homes;
}

std::string RunPage::Columns(const json& metadata, const Scorecard& card, const Baseline& baseline,
                             const std::vector<int>& detail_blocks) {
  std::string out = absl::StrCat(R"({"block":[)", absl::StrJoin(detail_blocks, ","), "]");
  const auto column = [&](std::string_view name, const auto& value) {
    const auto add = [&](std::string* text, const Row& row) {
      absl::StrAppend(text, std::invoke(value, row));
    };
    absl::StrAppend(&out, ",\"", name, "\":[", absl::StrJoin(rows_, ",", add), "]");
  };
  column("id", [](const Row& row) { return json(TerminalSafe(TextHead(row.id, 1000))).dump(); });
  for (const auto& [name, field] : {std::pair{"state", &Row::state},
                                    {"op", &Row::op},
                                    {"dtype", &Row::dtype},
                                    {"suite", &Row::suite},
                                    {"execution", &Row::execution},
                                    {"reason", &Row::reason},
                                    {"cause", &Row::cause}}) {
    column(name, field);
  }
  column("trials", &Row::trials);
  column("ulps", [](const Row& row) { return UlpsText(row.ulps); });
  column("change",
         [&](const Row& row) { return Word(ChangeOf(row.id, card.outcomes, baseline.outcomes)); });
  const auto differences = Differences(metadata);
  column("standing", [&](const Row& row) {
    const auto found = differences.find(row.id);
    return Word(found == differences.end() ? "" : found->second);
  });
  absl::StrAppend(&out, R"(,"words":)", json(words_).dump(), "}");
  return out;
}

std::string RunPage::Render(const json& metadata, const Scorecard& card, const Baseline& baseline,
                            std::string_view home) && {
  std::ranges::sort(rows_, {}, &Row::id);
  json run = {{"facts", Facts(metadata)},
              {"gate", Gate(metadata)},
              {"causes", PlaceInCauses(card)},
              {"models", Models(card)},
              {"partial_cases", partial_cases_},
              {"trials", card.trials},
              {"earlier", {{"name", Line(baseline.name)}, {"problem", Line(baseline.problem)}}},
              {"left_out", json::array()},
              {"reason_groups", json::array()},
              {"home", home}};
  for (const auto& [reason, count] : card.left_out) {
    run["left_out"].push_back(json::array({Line(reason), count}));
  }
  std::set<std::string_view> reasons;
  for (const Scorecard::NotRun& entry : card.not_run) reasons.insert(entry.reason);
  for (const std::string_view reason : reasons) {
    run["reason_groups"].push_back(json::array({Line(reason), ReasonGroup(reason)}));
  }

  const auto scaled = [&](size_t bytes) {
    return bytes / kBudgetCases * std::max(rows_.size(), kBudgetCases);
  };
  std::string blocks;
  const std::vector<int> noted = Pack("notes", &Row::note, scaled(kNoteBudget), blocks);
  int64_t dropped_notes = 0;
  for (size_t i = 0; i < rows_.size(); ++i) dropped_notes += noted[i] < 0 && !rows_[i].note.empty();
  run["dropped_notes"] = dropped_notes;
  const std::vector<int> detail_blocks =
      Pack("details", &Row::detail, scaled(kTextBudget) - blocks.size(), blocks);
  blocks += DataBlock("cases", Columns(metadata, card, baseline, detail_blocks));
  blocks += DataBlock("run", run.dump());
  return RenderDocument({.styles = kStyles, .scripts = kScripts, .blocks = blocks});
}

}  // namespace torchcts
