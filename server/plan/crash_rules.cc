#include "server/plan/crash_rules.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/field.h"
#include "server/manifest/json_text.h"

namespace torchcts {
namespace {

constexpr size_t kMaxProblems = 20;
// The result of each case that a rule matches repeats its id.
constexpr size_t kMaxIdBytes = 200;
constexpr char kList[] = "known_segfaults";
constexpr char kForm[] = R"({"version": 1, "known_segfaults": [...]})";

constexpr std::string_view kMatches[] = {"nodeid", "dispatcher", "coverage_id"};
constexpr std::string_view kScopes[] = {"exact_node", "constrained_metadata", "dispatcher_surface"};
constexpr std::string_view kClassifications[] = {"confirmed_backend_crash"};
constexpr std::string_view kSignals[] = {"SIGSEGV", "SIGABRT", "SIGBUS", "SIGILL"};
constexpr std::string_view kConstraints[] = {"suite",           "test_kind",    "coverage_kind",
                                             "surface_kind",    "variant_kind", "strategy",
                                             "strategy_family", "dtype",        "semantic_level",
                                             "coverage_status", "nodeid_glob",  "coverage_id_glob"};

// Empty, with an error, if it is no text or a blank one.
std::string Text(const Field& field) {
  const std::string text = field.value().is_string() ? field.value().get<std::string>() : "";
  const std::string_view trimmed = absl::StripAsciiWhitespace(text);
  if (trimmed.empty()) field.Expected("a string that is not empty");
  return std::string(trimmed);
}

// Its place among `names`, in any letter case. 0, with an error, if it has none.
size_t Choice(const Field& field, Names names) {
  const std::string text = field.value().is_string() ? field.value().get<std::string>() : "";
  for (size_t i = 0; i < names.size(); ++i) {
    if (absl::EqualsIgnoreCase(absl::StripAsciiWhitespace(text), names[i])) return i;
  }
  field.Expected(absl::StrJoin(names, " or "));
  return 0;
}

std::vector<int> Version(const Field& field) {
  if (field.value().is_null()) return {};
  std::vector<int> numbers =
      VersionNumbers(field.value().is_string() ? field.value().get<std::string>() : "");
  if (numbers.empty()) field.Expected(R"(a version in quotes, such as "2.12.1", or null)");
  return numbers;
}

void ReadId(const Field& field, CrashRule& rule) {
  rule.id = Text(field);
  if (rule.id.size() > kMaxIdBytes) field.Expected(absl::StrCat("at most ", kMaxIdBytes, " bytes"));
}

void ReadDate(const Field& field, CrashRule& rule) {
  if (!field.value().is_string() ||
      !absl::ParseCivilTime(field.value().get<std::string>(), &rule.review_after)) {
    field.Expected(R"(a date, such as "2027-01-31")");
  }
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
  rule.nodeid = Text(field);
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
  std::string text = Text(field);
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
    {"backend", [](const Field& f, CrashRule& r) { r.backend = Text(f); }},
    {"match", [](const Field& f, CrashRule& r) {
       r.match = static_cast<CrashRule::Match>(Choice(f, kMatches)); }},
    {"dispatcher", [](const Field& f, CrashRule& r) { r.dispatcher = Text(f); }},
    {"evidence_scope", [](const Field& f, CrashRule&) { Choice(f, kScopes); }},
    {"classification", [](const Field& f, CrashRule&) { Choice(f, kClassifications); }},
    {"expected_signal", [](const Field& f, CrashRule& r) {
       r.expected_signal = kSignals[Choice(f, kSignals)]; }},
    {"repro", ReadRepro},
    {"reason", [](const Field& f, CrashRule& r) { r.reason = Text(f); }},
    {"owner", [](const Field& f, CrashRule&) { Text(f); }},
    {"pytorch_min", [](const Field& f, CrashRule& r) { r.pytorch_min = Version(f); }},
    {"pytorch_max", [](const Field& f, CrashRule& r) { r.pytorch_max = Version(f); }},
    {"hardware", [](const Field& f, CrashRule& r) { r.hardware = Text(f); }},
    {"review_after", ReadDate},
    {"nodeid", ReadNodeId, true},
    {"coverage_id", [](const Field& f, CrashRule& r) { r.coverage_id = Text(f); }, true},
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

std::vector<CrashRule> ReadRules(const nlohmann::json& document,
                                 std::vector<std::string>& problems) {
  ManifestCheck check;
  const Field root(document, check);
  if (!root.is_dict() || !document.contains("version") || !document.contains(kList)) {
    problems.push_back(absl::StrCat("expected ", kForm));
    return {};
  }
  if (document["version"] != 1) root.Entry("version").Expected("1, the only version");
  const std::vector<Field> entries = root.Entry(kList).Items("a list of rules");
  std::ranges::move(check.errors, std::back_inserter(problems));
  std::vector<CrashRule> rules;
  absl::flat_hash_set<std::string> ids;
  for (const Field& entry : entries) {
    if (problems.size() > kMaxProblems) break;
    check.errors.clear();
    const CrashRule& rule = rules.emplace_back(ReadRule(entry));
    if (check.errors.empty()) CheckRule(entry, rule);
    if (!rule.id.empty() && !ids.insert(rule.id).second) {
      entry.Error("an earlier rule has the same id; give each its own");
    }
    const std::string name = rule.id.empty() ? "" : absl::StrCat("rule ", Quoted(rule.id), ": ");
    for (const std::string& error : check.errors) problems.push_back(name + error);
  }
  return rules;
}

}  // namespace

absl::StatusOr<std::vector<CrashRule>> ParseCrashRules(std::string_view json,
                                                       std::string_view file) {
  std::vector<std::string> problems;
  std::vector<CrashRule> rules;
  if (json.size() > kMaxCrashRulesBytes) {
    problems.push_back(
        absl::StrCat("it has ", json.size(), " bytes; the limit is ", kMaxCrashRulesBytes));
  } else if (absl::StrContains(json, '\0')) {
    problems.emplace_back("it has NUL bytes, as a binary or UTF-16 file does; save it as UTF-8");
  } else if (absl::StripAsciiWhitespace(json).empty()) {
    problems.push_back(absl::StrCat("it is empty; delete it, or write ", kForm));
  } else if (const auto document = ParseJsonText(json, problems); !document.ok()) {
    problems = {std::string(document.status().message())};
  } else {
    for (std::string& repeated : problems) repeated += ": the key is given twice; keep one";
    rules = ReadRules(*document, problems);
  }
  if (problems.empty()) return rules;
  if (problems.size() > kMaxProblems) {
    problems.resize(kMaxProblems);
    problems.emplace_back("there are more problems");
  }
  return absl::InvalidArgumentError(
      absl::StrCat(file, ": ", absl::StrJoin(problems, absl::StrCat("\n", file, ": "))));
}

absl::StatusOr<std::vector<CrashRule>> PackagedCrashRules() {
  const std::filesystem::path path = ShareDir() / "contracts" / kCrashRulesFile;
  const absl::StatusOr<std::string> text = ReadFile(path);
  absl::StatusOr<std::vector<CrashRule>> rules =
      text.ok() ? ParseCrashRules(*text, path.string()) : text.status();
  if (rules.ok()) return rules;
  return absl::InternalError(absl::StrCat(rules.status().message(), "; install torchctsd again"));
}

std::vector<int> VersionNumbers(std::string_view version) {
  version = absl::StripAsciiWhitespace(version);
  std::vector<int> numbers;
  for (const std::string_view part :
       absl::StrSplit(version.substr(0, version.find_first_not_of("0123456789.")), '.')) {
    int number = 0;
    if (!absl::SimpleAtoi(part, &number)) break;
    numbers.push_back(number);
  }
  return numbers;
}

}  // namespace torchcts
