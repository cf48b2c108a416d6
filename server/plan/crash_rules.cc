#include "server/plan/crash_rules.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>

#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/entry_list.h"
#include "server/plan/contract.h"

namespace torchcts {
namespace {

// The result of each case that a rule matches repeats its id.
constexpr size_t kMaxIdBytes = 200;

constexpr std::string_view kMatches[] = {"nodeid", "dispatcher", "coverage_id"};
constexpr std::string_view kScopes[] = {"exact_node", "constrained_metadata", "dispatcher_surface"};
constexpr std::string_view kClassifications[] = {"confirmed_backend_crash"};
constexpr std::string_view kSignals[] = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL"};
constexpr std::string_view kConstraints[] = {"suite",           "test_kind",    "coverage_kind",
                                             "surface_kind",    "variant_kind", "strategy",
                                             "strategy_family", "dtype",        "semantic_level",
                                             "coverage_status", "nodeid_glob",  "coverage_id_glob"};

std::vector<int> Version(const Field& field) {
  if (field.value().is_null()) return {};
  std::vector<int> numbers =
      VersionNumbers(field.value().is_string() ? field.value().get<std::string>() : "");
  if (numbers.empty()) field.Expected(R"(a version in quotes, such as "2.12.1", or null)");
  return numbers;
}

void ReadId(const Field& field, CrashRule& rule) {
  rule.id = TextOf(field);
  if (rule.id.size() > kMaxIdBytes) field.Expected(absl::StrCat("at most ", kMaxIdBytes, " bytes"));
}

void ReadRepro(const Field& field, CrashRule&) {
  const auto has = [&](const char* key) {
    return field.value().contains(key) && field.value()[key].is_string();
  };
  if (!has("script") || !has("case")) field.Expected(R"({"script": "...", "case": "..."})");
}

// TorchCTS's generated tests are in many files, and all name their overload in brackets.
std::optional<Target> GeneratedTarget(std::string_view nodeid) {
  constexpr std::string_view kStart = "[aten::";
  const size_t start = nodeid.find(kStart);
  if (start == std::string_view::npos || !absl::StrContains(nodeid, "generated/")) return {};
  std::string_view name = nodeid.substr(start + kStart.size());
  name = name.substr(0, name.find_first_of("[]-"));
  return Target{.suite = "generated",
                .name = absl::StrCat(name, absl::StrContains(name, '.') ? "" : ".default")};
}

void ReadNodeId(const Field& field, CrashRule& rule) {
  rule.nodeid = TextOf(field);
  if (rule.nodeid.empty()) return;
  absl::StatusOr<Target> target = ParseTarget(rule.nodeid);
  if (target.ok()) {
    rule.target = *std::move(target);
  } else if (absl::StrContains(rule.nodeid, ".py")) {
    rule.target = GeneratedTarget(rule.nodeid);
  } else {
    field.Error(target.status().message());
  }
}

std::string ConstraintValue(std::string_view key, const Field& field) {
  if (key == "semantic_level") {
    int level = 0;
    field.ReadInteger(level, 1, kMaxLevel);
    return absl::StrCat(level);
  }
  std::string text = TextOf(field);
  if (key != "dtype" || text.empty()) return text;
  const absl::StatusOr<const Dtype*> dtype = ParseDtype(absl::AsciiStrToLower(text));
  if (dtype.ok()) return std::string((*dtype)->name);
  field.Error(dtype.status().message());
  return text;
}

void ReadConstraints(const Field& field, CrashRule& rule) {
  for (const Field& entry : field.Entries("an object")) {
    if (!entry.HasKnownKey("constraint", kConstraints)) continue;
    const std::vector<Field> items =
        entry.value().is_array() ? entry.Items("a list") : std::vector<Field>{entry};
    if (items.empty()) entry.Expected("a value, or a list of some");
    for (const Field& item : items) {
      rule.constraints[std::string(entry.key())].push_back(ConstraintValue(entry.key(), item));
    }
  }
}

struct RuleKey {
  std::string_view name;
  void (*read)(const Field&, CrashRule&);
  // It may be left out, or be null.
  bool optional = false;
};

// clang-format off
constexpr RuleKey kRuleKeys[] = {
    {"id", ReadId},
    {"backend", [](const Field& f, CrashRule& r) { r.backend = TextOf(f); }},
    {"match", [](const Field& f, CrashRule& r) {
       r.match = static_cast<CrashRule::Match>(ChoiceOf(f, kMatches)); }},
    {"dispatcher", [](const Field& f, CrashRule& r) { r.dispatcher = TextOf(f); }},
    {"evidence_scope", [](const Field& f, CrashRule&) { ChoiceOf(f, kScopes); }},
    {"classification", [](const Field& f, CrashRule&) { ChoiceOf(f, kClassifications); }},
    {"expected_signal", [](const Field& f, CrashRule& r) {
       r.expected_signal = kSignals[ChoiceOf(f, kSignals)]; }},
    {"repro", ReadRepro},
    {"reason", [](const Field& f, CrashRule& r) { r.reason = TextOf(f); }},
    {"owner", [](const Field& f, CrashRule&) { TextOf(f); }},
    {"pytorch_min", [](const Field& f, CrashRule& r) { r.pytorch_min = Version(f); }},
    {"pytorch_max", [](const Field& f, CrashRule& r) { r.pytorch_max = Version(f); }},
    {"hardware", [](const Field& f, CrashRule& r) { r.hardware = TextOf(f); }},
    {"review_after", [](const Field& f, CrashRule& r) { r.review_after = DateOf(f); }},
    {"nodeid", ReadNodeId, true},
    {"coverage_id", [](const Field& f, CrashRule& r) { r.coverage_id = TextOf(f); }, true},
    {"constraints", ReadConstraints, true},
};
// clang-format on

CrashRule ReadRule(const Field& field) {
  CrashRule rule;
  std::vector<std::string_view> names;
  std::vector<std::string_view> missing;
  for (const RuleKey& key : kRuleKeys) {
    names.push_back(key.name);
    if (!key.optional && !field.value().contains(key.name)) missing.push_back(key.name);
  }
  for (const Field& entry : field.Entries("an object")) {
    if (!entry.HasKnownKey("key", names)) continue;
    const RuleKey& key = *std::ranges::find(kRuleKeys, entry.key(), &RuleKey::name);
    if (!key.optional || !entry.value().is_null()) key.read(entry, rule);
  }
  if (field.is_dict() && !missing.empty()) {
    field.Error(absl::StrCat("it lacks ", absl::StrJoin(missing, ", "), "; a rule needs each"));
  }
  return rule;
}

// What no key shows by itself. For a rule whose keys are each right.
void CheckRule(const Field& field, const CrashRule& rule) {
  const std::string* subjects[] = {&rule.nodeid, &rule.dispatcher, &rule.coverage_id};
  const auto match = static_cast<size_t>(rule.match);
  if (subjects[match]->empty()) {
    field.Error(absl::StrCat("it matches by ", kMatches[match], ", and has none; add that key"));
  }
  std::vector<int> least = rule.pytorch_min;
  least.resize(rule.pytorch_max.size());
  if (least > rule.pytorch_max) field.Error("its pytorch_min is above its pytorch_max");
}

}  // namespace

absl::StatusOr<std::vector<CrashRule>> ParseCrashRules(std::string_view json,
                                                       std::string_view file) {
  std::vector<CrashRule> rules;
  absl::flat_hash_set<std::string> ids;
  const auto read = [&](const Field& entry, const std::vector<std::string>& errors) {
    const CrashRule& rule = rules.emplace_back(ReadRule(entry));
    if (errors.empty()) CheckRule(entry, rule);
    if (!rule.id.empty() && !ids.insert(rule.id).second) {
      entry.Error("an earlier rule has the same id; give each its own");
    }
    return rule.id;
  };
  RETURN_IF_ERROR(
      ReadEntryList(json, file, {"known_segfaults", "rule", kMaxCrashRulesBytes}, read));
  return rules;
}

absl::StatusOr<std::vector<CrashRule>> PackagedCrashRules() {
  const std::filesystem::path path = ShareDir() / "contracts" / kCrashRulesFile;
  const absl::StatusOr<std::string> text = ReadFile(path);
  absl::StatusOr<std::vector<CrashRule>> rules =
      text.ok() ? ParseCrashRules(*text, path.string()) : text.status();
  if (rules.ok()) return rules;
  return absl::InternalError(absl::StrCat(rules.status().message(), "; install torchctsd again"));
}

}  // namespace torchcts
