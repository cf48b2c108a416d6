#include "server/plan/isolation.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::StartsWith;

constexpr char kAdd[] = "opinfo/add/forward/float32";
constexpr char kAddHalf[] = "opinfo/add/forward/float16";
constexpr char kAddOut[] = "generated/add.out/out/float32";
constexpr char kDiv[] = "opinfo/div.floor_rounding/forward/float32";
constexpr char kSin[] = "generated/sin.default/functional/float32";

// A rule for aten::add.Tensor on sim, with these members added or replaced.
json Rule(std::string_view members = "") {
  json rule = json::parse(R"({"id": "r", "backend": "sim", "match": "dispatcher",
      "dispatcher": "aten::add.Tensor", "evidence_scope": "dispatcher_surface",
      "classification": "confirmed_backend_crash", "expected_signal": "SIGSEGV",
      "repro": {"script": "repro.py", "case": "add"}, "reason": "it dies", "owner": "us",
      "pytorch_min": "2.7.0", "pytorch_max": null, "hardware": "any",
      "review_after": "2027-01-31"})");
  rule.update(json::parse(absl::StrCat("{", members, "}")));
  return rule;
}

std::string File(const std::vector<json>& rules) {
  return json({{"version", 1}, {"known_segfaults", rules}}).dump(1);
}

std::string Refusal(std::string_view text) {
  return std::string(ParseCrashRules(text, "rules.json").status().message());
}

TEST(CrashRules, AMalformedOneIsNamedWithItsFileAndEntry) {
  const std::pair<const char*, const char*> rows[] = {
      {R"("match": "regex")", R"([1].match: found "regex"; expected nodeid or dispatcher)"},
      {R"("match": "nodeid")", "[1]: it matches by nodeid, and has none"},
      {R"("nodeid": "opinof/add")", R"(did you mean "opinfo"?)"},
      {R"("expected_signal": 11)", "[1].expected_signal: found 11; expected SIGSEGV"},
      {R"("review_after": "2027-02-30")", "[1].review_after: found \"2027-02-30\""},
      {R"("pytorch_min": 2.7)", "a version in quotes"},
      {R"("pytorch_max": "2.6")", "its pytorch_min is above its pytorch_max"},
      {R"("repro": "repro.py")", "[1].repro"},
      {R"("owner": " ")", "[1].owner"},
      {R"("constraint": {})", R"(unknown key; did you mean "constraints"?)"},
      {R"("constraints": {"dtypes": "half"})", R"(did you mean "dtype"?)"},
      {R"("constraints": {"dtype": ["half", "flaot32"]})", "[1].constraints.dtype[1]"},
      {R"("constraints": {"suite": []})", "found an empty list"},
      {R"("constraints": {"semantic_level": 9})", "from 1 to 8"},
  };
  for (const auto& [members, message] : rows) {
    EXPECT_THAT(
        Refusal(File({Rule(R"("id": "good")"), Rule(members)})),
        AllOf(StartsWith(R"(rules.json: rule "r": known_segfaults[1])"), HasSubstr(message)));
  }
  EXPECT_THAT(Refusal(File({Rule(), Rule()})), HasSubstr("[1]: an earlier rule has the same id"));
  EXPECT_THAT(Refusal(File({json{{"id", "r"}}})), HasSubstr("[0]: it lacks backend, match, "));
  EXPECT_THAT(Refusal(File({json(3)})), HasSubstr("[0]: found 3; expected an object"));
}

TEST(CrashRules, AMalformedFileIsNamedWithItsCause) {
  EXPECT_THAT(Refusal(" \r\n"), StartsWith("rules.json: it is empty"));
  EXPECT_THAT(Refusal("[]"), HasSubstr(R"(expected {"version": 1)"));
  EXPECT_THAT(Refusal("{\n\"version\": 1,\n}"), HasSubstr("line 3"));
  EXPECT_THAT(Refusal(R"({"version": 2, "known_segfaults": []})"), HasSubstr("version: found 2"));
  EXPECT_THAT(Refusal(R"({"version": 1, "known_segfaults": [], "known_segfaults": []})"),
              HasSubstr("given twice"));
  EXPECT_THAT(Refusal(std::string("\xff\xfe{\0}\0", 6)), HasSubstr("UTF-16"));
  EXPECT_THAT(Refusal(std::string(kMaxCrashRulesBytes + 1, ' ')), HasSubstr("the limit is"));
}

TEST(CrashRules, AFileAsEditorsSaveItReadsLikeACleanOne) {
  const std::string text = File({Rule(R"("match": "Dispatcher", "expected_signal": "sigbus ",
      "nodeid": null, "constraints": {"dtype": "Torch.Half"})")});
  const auto rules =
      ParseCrashRules("\xef\xbb\xbf" + absl::StrReplaceAll(text, {{"\n", "\r\n\r\n"}}), "f");
  ASSERT_TRUE(rules.ok()) << rules.status();
  EXPECT_EQ(rules->at(0).match, CrashRule::Match::kDispatcher);
  EXPECT_EQ(rules->at(0).expected_signal, "SIGBUS");
  EXPECT_THAT(rules->at(0).constraints.at("dtype"), ElementsAre("float16"));
}

TEST(CrashRules, ThePackagedOnesAreWellFormed) {
  EXPECT_EQ(PackagedCrashRules().status(), absl::OkStatus());
}

class IsolationTest : public testing::Test {
 protected:
  IsolationTest() {
    device_.set_device_name("sim");
    device_.set_hardware_key("sim_rig_8gb");
    device_.set_pytorch_version("2.12.1+cpu");
  }

  // The ids of the isolated cases, or of their rules.
  std::vector<std::string> Isolated(const std::vector<json>& rules, bool with_origin = false) {
    spec_.set_crash_rules_json(File(rules));
    plan_ = {};
    const std::pair<const char*, const char*> cases[] = {{kAdd, "aten::add.Tensor"},
                                                         {kAddHalf, "aten::add.Tensor"},
                                                         {kAddOut, "aten::add.out"},
                                                         {kDiv, "aten::div.Tensor_mode"},
                                                         {kSin, "aten::sin"}};
    for (const auto& [id, overload] : cases) {
      v1::PlannedCase& planned = plan_.cases.emplace_back();
      *planned.mutable_info() = MakeCase(id);
      planned.mutable_info()->add_overloads(overload);
      planned.set_disposition(v1::PlannedCase::DISPOSITION_RUN);
    }
    status_ = PlanIsolation(spec_, device_, packaged_, absl::CivilDay(2027, 1, 31), plan_);
    std::vector<std::string> ids;
    for (const v1::PlannedCase& planned : plan_.cases) {
      EXPECT_EQ(planned.disposition(), v1::PlannedCase::DISPOSITION_RUN);
      if (!planned.has_isolation()) continue;
      ids.push_back(with_origin ? planned.isolation().origin() : planned.info().id());
    }
    return ids;
  }

  v1::RunSpec spec_;
  v1::DeviceInfo device_;
  std::vector<CrashRule> packaged_;
  Plan plan_;
  absl::Status status_;
};

TEST_F(IsolationTest, EachWayOfMatchingFindsItsCases) {
  const auto node = [](std::string_view id) {
    return absl::StrCat(R"("match": "nodeid", "nodeid": ")", id, "\"");
  };
  const std::pair<std::string, std::vector<std::string>> rows[] = {
      {"", {kAdd, kAddHalf}},
      {R"("dispatcher": "aten.sin.default")", {kSin}},
      {R"("dispatcher": "aten::add")", {}},
      {node(kAddHalf), {kAddHalf}},
      {node("generated"), {kAddOut, kSin}},
      {node("torchcts/opinfo/test_opinfo_forward.py::test_op_forward[clean-div-torch.float32]"),
       {kDiv}},
      {node("torchcts/generated/"
            "test_out_variants.py::test_generated_out_variant[aten::add.out[L3]]"),
       {kAddOut}},
      {node("torchcts/generated/test_other.py::test_other[aten::sin[L3]]"), {kSin}},
      {R"("match": "coverage_id", "coverage_id": "aten::add.out")", {kAddOut}},
      {R"("constraints": {"dtype": ["torch.half", "int8"]})", {kAddHalf}},
      {R"("constraints": {"suite": "opinfo", "semantic_level": 3})", {}},
      {R"("constraints": {"test_kind": "opinfo", "strategy": "x"})", {kAdd, kAddHalf}},
      {R"("constraints": {"coverage_kind": "handwritten"})", {}},
      {R"("constraints": {"nodeid_glob": "*::test_op_forward[clean-*float16]"})", {kAddHalf}},
      {R"("constraints": {"nodeid_glob": "opinfo/*/float[23][23]"})", {kAdd}},
      {R"("constraints": {"coverage_id_glob": "mul*"})", {}},
      {R"("backend": "mps")", {}},
      {R"("backend": "SIM", "hardware": "sim_rig_8gb")", {kAdd, kAddHalf}},
      {R"("hardware": "sim_rig_16gb")", {}},
      {R"("pytorch_min": "2.12.1", "pytorch_max": "2.12")", {kAdd, kAddHalf}},
      {R"("pytorch_min": "2.13")", {}},
      {R"("pytorch_max": "2.9.1")", {}},
  };
  for (const auto& [members, ids] : rows) {
    EXPECT_EQ(Isolated({Rule(members)}), ids) << members;
    EXPECT_EQ(status_, absl::OkStatus());
    EXPECT_THAT(plan_.summary.notices(), IsEmpty());
  }
}

TEST_F(IsolationTest, TheMatchRanksRulesAndThenTheConstraints) {
  packaged_ = ParseCrashRules(File({Rule(R"("id": "packaged")")}), "f").value();
  std::vector<json> rules = {Rule(R"("id": "coverage", "match": "coverage_id", "coverage_id": "add",
      "constraints": {"suite": "opinfo", "test_kind": "opinfo"})")};
  EXPECT_THAT(Isolated(rules, true), ElementsAre("packaged", "packaged"));
  rules.push_back(Rule(R"("id": "wide")"));
  rules.push_back(Rule(R"("id": "narrow", "constraints": {"dtype": "half"})"));
  EXPECT_THAT(Isolated(rules, true), ElementsAre("wide", "narrow"));
  rules.push_back(Rule(R"("id": "node", "match": "nodeid", "nodeid": "opinfo/add")"));
  EXPECT_THAT(Isolated(rules, true), ElementsAre("node", "node"));
  spec_.set_ignore_crash_rules(true);
  EXPECT_THAT(Isolated(rules), IsEmpty());
}

TEST_F(IsolationTest, AnOverdueRuleStillAppliesAndAnUnmappedOneSaysSo) {
  EXPECT_THAT(Isolated({Rule(R"("review_after": "2027-01-30")"),
                        Rule(R"("id": "s", "match": "nodeid", "nodeid": "torchcts/rng/t.py::f")")}),
              ElementsAre(kAdd, kAddHalf));
  EXPECT_THAT(plan_.summary.notices(), ElementsAre(HasSubstr("\"r\" was due for review"),
                                                   HasSubstr("\"s\" isolates nothing")));
}

TEST_F(IsolationTest, AnEarlierCrashCountsOnlyWhereItCame) {
  v1::EarlierCrash& crash = *spec_.add_earlier_crashes();
  crash.set_case_id(kDiv);
  crash.set_device_name("sim");
  crash.set_hardware_key("sim_rig_8gb");
  crash.set_pytorch_version("2.12.1+cpu");
  crash.mutable_isolation()->set_source("adaptive_previous_crash");
  EXPECT_THAT(Isolated({}), ElementsAre(kDiv));
  for (std::string* part : {crash.mutable_device_name(), crash.mutable_hardware_key(),
                            crash.mutable_pytorch_version()}) {
    part->push_back('x');
    EXPECT_THAT(Isolated({}), IsEmpty());
    part->pop_back();
  }
  while (spec_.earlier_crashes_size() <= kMaxEarlierCrashes) spec_.add_earlier_crashes();
  EXPECT_THAT(CheckIsolationFields(spec_).status().message(), HasSubstr("1000 earlier crashes"));
}

size_t AnyBelow(size_t end) { return *rc::gen::resize(100, rc::gen::inRange<size_t>(0, end)); }

RC_GTEST_FIXTURE_PROP(IsolationTest, AnyValueAnywhereIsAppliedOrRefusedByItsEntry, ()) {
  json rule = Rule(R"("nodeid": "opinfo/add", "coverage_id": "add",
      "constraints": {"dtype": ["half"], "nodeid_glob": "*", "semantic_level": 2})");
  rule["match"] = *rc::gen::element<std::string>("nodeid", "dispatcher", "coverage_id");
  const json values = json::parse(R"([null, true, -1, 1e300, "", "[", "a.py::[aten::", "9999999999",
      [], [[]], [null], {}, {"$opaque": 1}, {"script": 1, "case": 2}])");
  for (int edits = *rc::gen::inRange(1, 4); edits > 0; --edits) {
    json& object = *rc::gen::arbitrary<bool>() && rule["constraints"].is_object() &&
                           !rule["constraints"].empty()
                       ? rule["constraints"]
                       : rule;
    auto place = object.begin();
    for (size_t steps = AnyBelow(object.size()); steps > 0; --steps) ++place;
    *place = values[AnyBelow(values.size())];
  }
  Isolated({rule});
  RC_ASSERT(status_.ok() || absl::StrContains(status_.message(), "known_segfaults[0]"));
}

RC_GTEST_PROP(CrashRules, ADamagedFileIsReadOrRefusedByName, (char byte)) {
  std::string text = File({Rule(R"("constraints": {"dtype": "half"})")});
  const size_t place = AnyBelow(text.size());
  RC_ASSERT(Refusal(text.substr(0, place)).starts_with("rules.json: "));
  text[place] = byte;
  const auto rules = ParseCrashRules(text, "rules.json");
  RC_ASSERT(
      (rules.ok() ? rules->size() == 1 : rules.status().message().starts_with("rules.json: ")));
}

}  // namespace
}  // namespace torchcts
