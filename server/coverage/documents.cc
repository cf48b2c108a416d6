#include "server/coverage/documents.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include "server/plan/case_id.h"
#include "server/report/case_record.h"
#include "server/report/markdown.h"

namespace torchcts {
namespace {

using nlohmann::json;
using Rows = std::vector<MarkdownRow>;

constexpr int kFormatVersion = 1;

std::string JsonFile(std::string_view format, const std::string& pytorch_version, json members) {
  members.update({{"format", absl::StrCat("torchcts_coverage_", format)},
                  {"format_version", kFormatVersion},
                  {"pytorch_version", pytorch_version}});
  return members.dump(1, ' ', false, json::error_handler_t::replace) + "\n";
}

json ListOf(const google::protobuf::RepeatedPtrField<std::string>& texts) {
  return std::vector<std::string>(texts.begin(), texts.end());
}

json OrNull(const std::string& text) { return text.empty() ? json() : json(text); }

json InventoryEntry(const v1::Overload& overload) {
  return {{"name", overload.name()},     {"base_name", BaseName(overload.name())},
          {"schema", overload.schema()}, {"surface_kind", overload.kind()},
          {"core", overload.core()},     {"kernels", ListOf(overload.kernels())}};
}

json AuditEntry(const Surface& surface) {
  json entry = InventoryEntry(surface.overload);
  entry.update({{"status", surface.status},
                {"case", OrNull(surface.case_id)},
                {"semantic_level", surface.level > 0 ? json(surface.level) : json()},
                {"backend_gate", OrNull(surface.overload.gate())},
                {"proven_gates", ListOf(surface.overload.proven_gates())},
                {"reference", OrNull(surface.overload.reference())},
                {"exclusion", nullptr}});
  if (const std::optional<Exclusion>& why = surface.exclusion) {
    entry["exclusion"] = {
        {"name", why->name},         {"match", why->match},
        {"category", why->category}, {"reason", why->reason},
        {"owner", why->owner},       {"review_after", absl::FormatCivilTime(why->review_after)}};
  }
  return entry;
}

// A row for each key, with its count among all overloads and among Core ATen's.
template <typename Key>
Rows CountsBy(const Audit& audit, Key key_of) {
  std::map<std::string, std::pair<int, int>> counts;
  for (const Surface& surface : audit.surfaces) {
    const std::string key(key_of(surface));
    if (key.empty()) continue;
    ++counts[key].first;
    counts[key].second += surface.overload.core();
  }
  Rows rows;
  for (const auto& [key, count] : counts) {
    rows.push_back({key, absl::StrCat(count.first), absl::StrCat(count.second)});
  }
  return rows;
}

std::string_view NameOf(Standing standing) { return kStandingNames[static_cast<int>(standing)]; }

std::string BackendSummary(const Audit& audit, const Standings& standings) {
  const json& metadata = standings.metadata();
  const std::string version = TextField(metadata, "pytorch_version");
  return absl::StrCat(
      "## On ", MarkdownCode(TextField(metadata, "device_name")), "\n\nFrom a run of level ",
      CountField(metadata, "semantic_level"), " on PyTorch ", MarkdownCode(version),
      FlagField(metadata, "session_completed") ? "" : ", which did not finish",
      ContractVersion(version) == audit.pytorch_version ? "" : ", which is not the audited one",
      ". Its passing cases ", standings.is_declared() ? "declare " : "called ", standings.passed(),
      " overloads, ", standings.only_refused(), " of them only to see them refuse a call.\n\n",
      MarkdownTable({"Standing", "Overloads", "Core ATen"}, CountsBy(audit, [&](const Surface& s) {
                      return s.is_relevant() ? NameOf(standings.Of(s.overload.name()).standing)
                                             : "";
                    })));
}

void AddBackend(const Audit& audit, const Standings& standings, Documents& documents) {
  json entries = json::array();
  std::multimap<Standing, MarkdownRow> sections[2];
  for (const Surface& surface : audit.surfaces) {
    if (!surface.is_relevant()) continue;
    const std::string& name = surface.overload.name();
    const Standings::Verdict verdict = standings.Of(name);
    entries.push_back({{"name", name},
                       {"core", surface.overload.core()},
                       {"status", surface.status},
                       {"standing", NameOf(verdict.standing)},
                       {"dtypes", verdict.dtypes},
                       {"case", OrNull(verdict.case_id)}});
    const std::string detail = verdict.standing == Standing::kNotRun ? std::string(surface.status)
                               : verdict.standing > Standing::kFallback
                                   ? ""
                                   : absl::StrCat(MarkdownCode(absl::StrJoin(verdict.dtypes, " ")),
                                                  " as in ", MarkdownCode(verdict.case_id));
    sections[surface.overload.core()].emplace(
        verdict.standing,
        MarkdownRow{MarkdownCode(name), std::string(NameOf(verdict.standing)), detail});
  }
  std::string text = "# Each overload on the backend\n\n" + BackendSummary(audit, standings);
  for (const bool core : {true, false}) {
    Rows rows;
    for (const auto& [standing, row] : sections[core]) rows.push_back(row);
    absl::StrAppend(&text, core ? "## Core ATen\n\n" : "## The other overloads\n\n",
                    MarkdownTable({"Overload", "Standing", "Detail"}, rows));
  }
  documents["backend.md"] = text;
  documents["backend.json"] = JsonFile("backend", audit.pytorch_version,
                                       {{"device_name", Field(standings.metadata(), "device_name")},
                                        {"called_by_passing_cases", standings.passed()},
                                        {"is_declared", standings.is_declared()},
                                        {"only_refused", standings.only_refused()},
                                        {"entries", entries}});
}

void AddLists(const Audit& audit, Documents& documents) {
  Rows unknown, unmapped, pending, excluded;
  json review = json::array();
  for (const Surface& surface : audit.surfaces) {
    const v1::Overload& overload = surface.overload;
    const std::string name = MarkdownCode(overload.name());
    if (surface.status == "unknown") unknown.push_back({name, MarkdownCode(overload.schema())});
    if (surface.case_id.empty() && !overload.scripts().empty()) {
      unmapped.push_back({MarkdownCode(overload.scripts(0)), name, std::string(surface.status)});
    }
    if (surface.is_pending()) pending.push_back({name, overload.gate(), overload.reference()});
    if (const std::optional<Exclusion>& why = surface.exclusion) {
      excluded.push_back({name, why->category, MarkdownCode(why->reason)});
    }
    if (surface.is_pending() || surface.exclusion) review.push_back(AuditEntry(surface));
  }
  documents["unknowns.md"] = "# Overloads with no case and no exclusion\n\n" +
                             MarkdownTable({"Overload", "Schema"}, unknown);
  documents["unmapped_tests.md"] =
      "# Cases that count for no overload\n\nCPU cannot run them.\n\n" +
      MarkdownTable({"Case", "Overload", "Its status"}, unmapped);
  documents["pending_review.md"] =
      absl::StrCat("# Pending and excluded overloads\n\n## Waiting for a run on real hardware\n\n",
                   MarkdownTable({"Overload", "Gate", "Reference"}, pending), "## Excluded\n\n",
                   MarkdownTable({"Overload", "Category", "Reason"}, excluded));
  documents["pending_review.json"] =
      JsonFile("pending_review", audit.pytorch_version, {{"entries", review}});
}

}  // namespace

Documents InventoryDocuments(const std::string& pytorch_version,
                             std::span<const v1::Overload> overloads) {
  json entries = json::array();
  for (const v1::Overload& overload : overloads) entries.push_back(InventoryEntry(overload));
  return {{"inventory.json", JsonFile("inventory", pytorch_version, {{"entries", entries}})}};
}

Documents GeneratedCaseDocuments(const Audit& audit) {
  json entries = json::array();
  for (const Surface& surface : audit.surfaces) {
    if (!surface.case_id.starts_with("generated/")) continue;
    entries.push_back({{"name", surface.overload.name()},
                       {"case", surface.case_id},
                       {"surface_kind", surface.overload.kind()},
                       {"semantic_level", surface.level},
                       {"status", surface.status}});
  }
  return {{"generated_cases.json",
           JsonFile("generated_cases", audit.pytorch_version, {{"entries", entries}})}};
}

Documents AuditDocuments(const Audit& audit, const Standings* standings) {
  Documents documents;
  json entries = json::array();
  std::map<std::string_view, int> counts;
  for (const Surface& surface : audit.surfaces) {
    entries.push_back(AuditEntry(surface));
    ++counts[surface.status];
  }
  documents["audit.json"] = JsonFile("audit", audit.pytorch_version,
                                     {{"metadata",
                                       {{"backend_relevant_count", audit.CountRelevant()},
                                        {"covered_count", audit.Count("covered")},
                                        {"pending_count", audit.Count("pending")},
                                        {"excluded_count", audit.Count("excluded")},
                                        {"unknown_count", audit.Count("unknown")},
                                        {"status_counts", counts}}},
                                      {"warnings", audit.warnings},
                                      {"entries", entries}});
  documents["summary.md"] =
      absl::StrCat("# Coverage of ATen\n\n", DescribeAudit(audit), "\n\n",
                   MarkdownTable({"Status", "Overloads", "Core ATen"},
                                 CountsBy(audit, [](const Surface& s) { return s.status; })),
                   standings != nullptr ? BackendSummary(audit, *standings) : "");
  documents["semantic_levels.md"] =
      "# The level at which each covered overload is first judged\n\n" +
      MarkdownTable({"Level", "Overloads", "Core ATen"}, CountsBy(audit, [](const Surface& s) {
                      return s.is_covered() ? absl::StrCat(s.level) : "";
                    }));
  AddLists(audit, documents);
  if (standings != nullptr) AddBackend(audit, *standings, documents);
  return documents;
}

std::string DescribeAudit(const Audit& audit) {
  return absl::StrFormat(
      "PyTorch %s has %d overloads that matter to a backend: %d covered, %d pending, %d excluded "
      "and %d unknown.",
      audit.pytorch_version, audit.CountRelevant(), audit.Count("covered"), audit.Count("pending"),
      audit.Count("excluded"), audit.Count("unknown"));
}

}  // namespace torchcts
