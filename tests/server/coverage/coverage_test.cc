#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "server/coverage/documents.h"

namespace torchcts {
namespace {

using nlohmann::json;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

std::vector<v1::Overload> Named(std::initializer_list<const char*> names) {
  std::vector<v1::Overload> overloads;
  for (const char* name : names) overloads.emplace_back().set_name(name);
  return overloads;
}

json Entry(const char* name, const char* match = "exact") {
  return {{"name", name},
          {"match", match},
          {"surface", "factory"},
          {"category", "dispatcher_plumbing"},
          {"reason", "a | regex`"},
          {"owner", "us"},
          {"review_after", "2027-01-31"}};
}

absl::StatusOr<std::vector<Exclusion>> Parse(const std::vector<json>& entries,
                                             const std::vector<v1::Overload>& overloads) {
  return ParseExclusions(json{{"version", 1}, {"exclusions", entries}}.dump(), "x.json", overloads,
                         /*is_built_in=*/false);
}

TEST(Exclusions, MatchExactlyByBaseOrByRegex) {
  const auto overloads = Named({"aten::add", "aten::add.out", "aten::add_", "aten::sub.out"});
  const auto found =
      Parse({Entry("add.default"), Entry("aten::add", "Base"), Entry("out$", "regex")}, overloads)
          .value();
  EXPECT_THAT(found[0].matched, ElementsAre("aten::add"));
  EXPECT_THAT(found[1].matched, ElementsAre("aten::add", "aten::add.out"));
  EXPECT_THAT(found[2].matched, ElementsAre("aten::add.out", "aten::sub.out"));
}

TEST(Exclusions, AreRefusedEachByItself) {
  json silent = Entry("a.*", "regex");
  silent["reason"] = "none";
  const absl::Status status =
      Parse({Entry("add"), Entry("aten::adds"), silent, Entry("(", "regex")}, Named({"aten::add"}))
          .status();
  EXPECT_THAT(
      status.message(),
      AllOf(testing::Not(HasSubstr("exclusions[0]")), HasSubstr("did you mean \"aten::add\""),
            HasSubstr("exclusions[2].reason"), HasSubstr("exclusions[3].name")));
}

RC_GTEST_PROP(Exclusions, AnyWrongOrMissingKeyIsNamedWithItsEntry, ()) {
  std::vector<json> entries(3, Entry("add"));
  const int place = *rc::gen::inRange(0, 3);
  const std::string key = std::next(entries[0].begin(), *rc::gen::inRange(0, 7)).key();
  if (*rc::gen::arbitrary<bool>()) {
    entries[place].erase(key);
  } else {
    entries[place][key] = json::parse(*rc::gen::element("null", "7", "\" \"", "[]", "{}", "true"));
  }
  const std::string message(Parse(entries, Named({"aten::add"})).status().message());
  RC_ASSERT(message.find("exclusions[" + std::to_string(place) + "]") != std::string::npos);
  RC_ASSERT(message.find(key) != std::string::npos);
  RC_ASSERT(message.find('\n') == std::string::npos);
}

TEST(Audit, CountsOnlyWhatWasJudged) {
  const Contract contract = Contract::Parse(R"({"format_version": 1, "pytorch_version": "2.12.1",
      "dtypes": [], "keys": {}, "operators": {}, "overloads": {}, "witnesses": {
      "aten::a": "opinfo/a/forward 2", "aten::b": "generated/b.default/functional 3 authored",
      "aten::c": "generated/c.default/functional 3 authored",
      "aten::gone": "opinfo/gone/forward 2"}})")
                                .value();
  auto overloads = Named({"aten::a", "aten::b", "aten::c", "aten::declared", "aten::pending",
                          "aten::proven", "aten::idle_on_cpu", "aten::excluded", "aten::query"});
  overloads[1].set_authored(true);
  overloads[3].set_authored(true);
  for (const int gated : {4, 5, 6}) {
    overloads[gated].add_scripts("generated/x/reference/float16");
    overloads[gated].set_gate("cuda+cpu_build");
  }
  overloads[5].add_proven_gates("cuda");
  overloads[6].add_proven_gates("cpu_build");
  overloads[7].set_kind("factory");
  overloads[8].set_kind("not_backend_relevant");
  const auto exclusions = Parse({Entry("a"), Entry("::(exc|decl)", "regex")}, overloads).value();

  const Audit audit = MakeAudit(overloads, contract, exclusions, absl::CivilDay(2027, 1, 31));
  std::vector<std::string_view> statuses;
  statuses.reserve(audit.surfaces.size());
  for (const Surface& surface : audit.surfaces) statuses.push_back(surface.status);
  EXPECT_THAT(statuses, ElementsAre("covered_opinfo", "covered_generated", "unknown", "unknown",
                                    "pending_backend_pack", "covered_backend_pack", "unknown",
                                    "excluded_framework_plumbing", "not_backend_relevant",
                                    "unavailable_in_pytorch_runtime"));
  EXPECT_THAT(audit.warnings, ElementsAre(HasSubstr("aten::c, whose call is gone"),
                                          HasSubstr("no effect"), HasSubstr("aten::excluded")));
  EXPECT_THAT(MakeAudit(overloads, contract, exclusions, absl::CivilDay(2027, 2, 1)).warnings,
              testing::Contains(HasSubstr("to be reviewed after 2027-01-31")));
  EXPECT_THAT(AuditDocuments(audit, nullptr).at("pending_review.md"), HasSubstr("a \\| regex`"));
}

TEST(Standings, TheGravestCountsAndASharedFallbackGoesToWhatIsNotKnownToBeNative) {
  Standings standings;
  const json records = json::parse(R"([
      {"status": "PASS", "covers": ["aten::a", "aten::w"], "execution": "native"},
      {"status": "PASS", "covers": ["aten::a", "aten::b"], "execution": "fallback"},
      {"status": "FAIL", "covers": ["aten::w", "aten::beside"], "dtype": "torch.int8",
       "failures": [{"overload": "aten::w", "symptom": "wrong_value"},
                    {"overload": "aten::lost", "symptom": "worker_lost"}]},
      {"status": "ERROR", "dispatcher_name": "aten::m", "error_type": "NotImplementedError"},
      {"status": "PASS", "covers": ["aten::r"], "execution": "native", "suite": "errors"},
      {"status": "SKIP", "covers": ["aten::s"]}])");
  for (const json& record : records) standings.Add("id", record);
  const std::pair<const char*, Standing> expected[] = {
      {"aten::a", Standing::kNative},      {"aten::b", Standing::kFallback},
      {"aten::w", Standing::kWrong},       {"aten::m", Standing::kMissing},
      {"aten::r", Standing::kPassed},      {"aten::s", Standing::kNotRun},
      {"aten::beside", Standing::kNotRun}, {"aten::lost", Standing::kNotRun}};
  for (const auto& [name, standing] : expected)
    EXPECT_EQ(standings.Of(name).standing, standing) << name;
  EXPECT_THAT(standings.Of("aten::w").dtypes, ElementsAre("int8"));
  EXPECT_THAT(standings.Of("aten::s").case_id, IsEmpty());
  EXPECT_EQ(standings.passed(), 4);
  EXPECT_EQ(standings.only_refused(), 1);
}

}  // namespace
}  // namespace torchcts
