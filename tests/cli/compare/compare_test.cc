#include <absl/strings/str_replace.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <nlohmann/json.hpp>

#include "cli/compare/baseline_rules.h"
#include "cli/compare/case_words.h"
#include "cli/compare/run_diff.h"
#include "proto/shared/files.h"

namespace torchcts {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Cases = std::map<std::string, CaseOutcome>;

constexpr char kSin[] = "opinfo/sin/forward/float32";
constexpr char kCos[] = "opinfo/cos/forward/float32";

constexpr char kFile[] = R"(# Ours.
format 1
device sim

# Trigonometry
opinfo/cos/forward/float32  crash,wrong_value  flaky
opinfo/sin/forward/float32  wrong_value  trials=3  # https://example.com/12#top

# The end.
)";

KnownFailures Known(std::string_view text = kFile) { return ParseKnownFailures(text, "f").value(); }

std::string Refusal(std::string_view text) {
  return std::string(ParseKnownFailures(text, "f").status().message());
}

TEST(KnownFailures, AreWrittenAsTheyWereRead) {
  EXPECT_EQ(Known().cases[kSin].note, "# https://example.com/12#top");
  EXPECT_EQ(FormatKnownFailures(Known()).value(), kFile);
}

TEST(KnownFailures, EveryProblemIsRefusedByItsLine) {
  const std::vector<std::string> problems = absl::StrSplit(Refusal(R"(format 1
<<<<<<< HEAD
a/b/c/d crash trials=1
=======
a/b/c/d crash trials=2
>>>>>>> theirs
a/b/c crash trials=1
a/b/c/e#s0 crash trials=1
a/b/c/f crash trials=1 a note
a/b/c/g crash, trials=1
a/b/c/h crash trials=-1
device
)"),
                                                           '\n');
  EXPECT_THAT(
      problems,
      ElementsAre(HasSubstr("f:2: a merge conflict"), HasSubstr("f:4: a merge conflict"),
                  HasSubstr("f:5: \"a/b/c/d\" is on line 3 too"),
                  HasSubstr("f:6: a merge conflict"), HasSubstr("f:7: \"a/b/c\" is no case"),
                  HasSubstr("f:8: \"a/b/c/e#s0\" is one trial"), HasSubstr("f:9: expected CASE"),
                  HasSubstr("f:10: \"crash,\""), HasSubstr("f:11: found"),
                  HasSubstr("f:12: expected one word")));
}

TEST(KnownFailures, AnotherKindOfFileGetsOneLine) {
  EXPECT_EQ(Refusal("import torch\nx = 1\n"),
            "f lacks the line \"format 1\" that a baseline starts with");
  EXPECT_THAT(Refusal("format 2\nwho knows\n"), testing::EndsWith("use a newer torchcts"));
  EXPECT_THAT(Refusal("\xFF\xFE#"), HasSubstr("UTF-16"));
}

TEST(KnownFailures, AResultCannotAddLines) {
  for (const char* id : {"a/b/c/d crash flaky\na/b/c/e", "#a/b/c/d", "=======/b/c/d"}) {
    EXPECT_FALSE(FormatKnownFailures({.cases = {{id, {.signature = {{"crash"}}}}}}).ok()) << id;
  }
  EXPECT_FALSE(FormatKnownFailures({.cases = {{kSin, {.signature = {{"a\nb"}}}}}}).ok());
  EXPECT_FALSE(FormatKnownFailures({.device = "a b"}).ok());
}

std::string AnyOf(std::string_view letters) {
  return *rc::gen::nonEmpty(rc::gen::resize(
      6, rc::gen::container<std::string>(rc::gen::elementOf(std::string(letters)))));
}

RC_GTEST_PROP(KnownFailures, ReadTheSameFromAnyEditor, (bool bom, bool crlf)) {
  const auto comment = [] { return "#" + AnyOf("a #<=\t\x1b\xff") + "."; };
  KnownFailures known = {.head = {comment()}, .tail = {comment()}, .device = AnyOf("ab")};
  for (int count = *rc::gen::inRange(0, 6); count > 0; --count) {
    const bool flaky = *rc::gen::arbitrary<bool>();
    known.cases["custom/" + AnyOf("ab._%") + "/" + AnyOf("c[]=,") + "/any"] = {
        .signature = {{AnyOf("xy_"), AnyOf("xy_")}, flaky ? 0 : *rc::gen::inRange(0, 1 << 30)},
        .flaky = flaky,
        .note = *rc::gen::arbitrary<bool>() ? comment() : "",
        .comments = std::vector(*rc::gen::inRange<size_t>(0, 3), comment())};
  }
  const std::string written = FormatKnownFailures(known).value();
  std::string text = bom ? "\xEF\xBB\xBF" : "";
  for (const std::string_view line : absl::StrSplit(written, '\n')) {
    absl::StrAppend(&text, *rc::gen::element<std::string>("", " \t", "\n"), line,
                    *rc::gen::element<std::string>("", " ", "\n "), "\n");
  }
  RC_ASSERT(Known(crlf ? absl::StrReplaceAll(text, {{"\n", "\r\n"}}) : text) == known);
}

RC_GTEST_PROP(KnownFailures, ADamagedFileIsReadOrRefusedByName, (const std::string& bytes)) {
  std::string text = kFile;
  text.replace(*rc::gen::inRange<size_t>(0, text.size()), *rc::gen::inRange(0, 4), bytes);
  const absl::StatusOr<KnownFailures> known = ParseKnownFailures(text, "known.txt");
  if (known.ok()) {
    RC_ASSERT(Known(FormatKnownFailures(*known).value()) == *known);
  } else {
    RC_ASSERT(known.status().message().starts_with("known.txt"));
  }
}

CaseOutcome Passed() { return {.kind = CaseOutcome::kPassed, .level = 2}; }

CaseOutcome Failed(std::set<std::string> symptoms, int trials) {
  return {.kind = CaseOutcome::kFailed, .signature = {std::move(symptoms), trials}, .level = 2};
}

CaseOutcome NotRun(const std::string& reason, int level = 2) {
  return {.kind = CaseOutcome::kNotRun, .reason = reason, .level = level};
}

CaseOutcome Partial(CaseOutcome outcome) {
  outcome.partial = true;
  return outcome;
}

RunOutcomes RunOf(Cases cases, v1::Selection selection = {}, bool finished = true,
                  const std::string& version = "2.12.1") {
  selection.set_min_level(1);
  selection.set_max_level(2);
  return {
      {.device = "sim", .pytorch_version = version, .selection = selection, .finished = finished},
      std::move(cases)};
}

// The kind of the difference in one case, or "".
std::string_view Verdict(const std::string& id, RunOutcomes run, std::string_view file = kFile) {
  const auto differences = CompareWithKnown(Known(file), run).differences;
  return differences.contains(id) ? BaselineVerdict::kKindNames[differences.at(id).kind] : "";
}

TEST(Baseline, OnlyTheSameFailureInNoMoreTrialsIsKnown) {
  const std::pair<CaseOutcome, std::string_view> rows[] = {
      {Failed({"wrong_value"}, 3), ""},
      {Failed({"wrong_value"}, 2), ""},
      {Failed({"wrong_value"}, 4), "changed"},
      {Failed({"crash"}, 3), "changed"},
      {Failed({"crash", "wrong_value"}, 3), "changed"},
      {Passed(), "fixed"},
      {NotRun("op_excluded"), "vanished"},
      {NotRun("runtime_skip"), "vanished"},
      {NotRun("covered_by_narrower_dtype"), ""},
      {Partial(Passed()), ""},
      {Partial(NotRun("framework_bug")), ""},
      {Partial(Failed({"wrong_value"}, 1)), ""},
      {Partial(Failed({"crash"}, 1)), "changed"},
  };
  for (const auto& [outcome, expected] : rows) {
    EXPECT_EQ(Verdict(kSin, RunOf({{kSin, outcome}})), expected) << Describe(outcome);
  }
  EXPECT_EQ(Verdict("a/b/c/d", RunOf({{"a/b/c/d", Partial(Failed({"crash"}, 1))}})), "new");
  // The crashes may have become wrong values.
  EXPECT_EQ(Verdict(kSin, RunOf({{kSin, Failed({"wrong_value"}, 3)}}),
                    absl::StrCat("format 1\n", kSin, " crash,wrong_value trials=3")),
            "changed");
}

TEST(Baseline, ALevelFlagNarrowsItButTheManifestsLevelDoesNot) {
  v1::Selection by_flag;
  by_flag.set_level_mode(v1::Selection::LEVEL_MODE_CUMULATIVE);
  for (const char* reason : {"op_excluded", "semantic_level_gt_requested"}) {
    EXPECT_EQ(Verdict(kSin, RunOf({{kSin, NotRun(reason, 5)}}, by_flag)), "") << reason;
    EXPECT_EQ(Verdict(kSin, RunOf({{kSin, NotRun(reason, 5)}})), "vanished") << reason;
  }
}

TEST(Baseline, AFlakyCaseMayPassButNotFailAnotherWay) {
  EXPECT_EQ(Verdict(kCos, RunOf({{kCos, Passed()}})), "");
  EXPECT_EQ(Verdict(kCos, RunOf({{kCos, Failed({"crash"}, 99)}})), "");
  EXPECT_EQ(Verdict(kCos, RunOf({{kCos, Failed({"hang"}, 1)}})), "changed");
  EXPECT_EQ(Verdict(kCos, RunOf({})), "vanished");
}

TEST(Baseline, AnUnlistedCaseHasVanishedOnlyIfItWasSelected) {
  const auto verdict = [](const std::string& id, const char* target, const char* keyword) {
    v1::Selection selection;
    if (*target != '\0') selection.add_targets(target);
    selection.set_keyword(keyword);
    return Verdict(id, RunOf({}, selection), "format 1\n" + id + " crash trials=1");
  };
  EXPECT_EQ(verdict(kSin, "opinfo/sin", ""), "vanished");
  EXPECT_EQ(verdict(kSin, "", "sin"), "vanished");
  EXPECT_EQ(verdict(kSin, "opinfo/cos", ""), "");
  EXPECT_EQ(verdict(kSin, "", "not sin"), "");
  EXPECT_EQ(verdict(kSin, "opinfo/sin/forward/float32#s0", ""), "");
  EXPECT_EQ(verdict("generated/add.out/out/float32", "", "not aten::add"), "");
  EXPECT_EQ(verdict("opinfo/div.floor_rounding/forward/float32", "", "not clean-div-"), "");
  EXPECT_EQ(verdict("operators/no_such_row/path_shape/float32", "", ""), "vanished");
  EXPECT_EQ(Verdict(kSin, RunOf({}, {}, /*finished=*/false)), "");
}

TEST(Baseline, OnlyACompletedRunTurnsGreen) {
  const auto code = [](v1::RunEnd::Outcome outcome, int own, const BaselineVerdict& verdict) {
    v1::RunEnd end;
    end.set_outcome(outcome);
    end.set_exit_code(own);
    return ExitCodeUnderBaseline(verdict, end);
  };
  const BaselineVerdict known = {.known = 1};
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_COMPLETED, 1, known), 0);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_COMPLETED, 1, {}), 1);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_COMPLETED, 0, {.differences = {{kSin, {}}}}), 1);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_COMPLETED, 5, {}), 5);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_STOPPED_EARLY, 1, known), 1);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_CANCELLED, 2, known), 2);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_DEVICE_UNUSABLE, 2, known), 2);
  EXPECT_EQ(code(v1::RunEnd::OUTCOME_INTERNAL_ERROR, 3, known), 3);
}

TEST(Baseline, AnUpdateKeepsNotesAndCommentsAndThenAgreesWithItsRun) {
  KnownFailures known = Known();
  RunOutcomes run = RunOf({{kCos, NotRun("op_excluded")},
                           {kSin, Failed({"hang"}, 1)},
                           {"opinfo/abs/forward/float32", Failed({"raised"}, 2)}});
  UpdateKnown(run, known);
  EXPECT_EQ(FormatKnownFailures(known).value(), R"(# Ours.
format 1
device sim

opinfo/abs/forward/float32  raised  trials=2

# Trigonometry
opinfo/sin/forward/float32  hang  trials=1  # https://example.com/12#top

# The end.
)");
  EXPECT_THAT(CompareWithKnown(known, run).differences, IsEmpty());
}

TEST(Baseline, AnUpdateTakesNothingFromSingleTrialsOrCasesNotReached) {
  KnownFailures known = Known();
  RunOutcomes run = RunOf({{kSin, Partial(Passed())}, {"a/b/c/d", Partial(Failed({"crash"}, 1))}},
                          {}, /*finished=*/false);
  UpdateKnown(run, known);
  EXPECT_EQ(known, Known());
}

std::vector<std::string> Ids(const RunDiff& diff, RunDiff::Kind kind) {
  std::vector<std::string> ids;
  for (const RunDiff::Change& change : diff.changes[kind]) ids.push_back(change.id);
  return ids;
}

TEST(RunDiff, SetsApartOnlyWhatPyTorchExplains) {
  const std::filesystem::path folder = TORCHCTS_SOURCE_DIR "/contracts/pytorch";
  const Contract older = Contract::Load(folder, "2.7.0").value();
  const Contract newer = Contract::Load(folder, "2.12.1").value();
  constexpr char kClone[] = "generated/_foreach_clone.default/foreach/float32";
  constexpr char kAbs[] = "opinfo/abs/forward/float32";
  constexpr char kTan[] = "opinfo/tan/forward/float32";
  CaseOutcome clone = Failed({"raised"}, 1), tan = Passed(), by_clone = clone, by_sin = clone;
  clone.contract_key = by_clone.overload = "aten::_foreach_clone";
  tan.contract_key = "tan";
  by_sin.overload = "aten::sin";
  const Cases before = {
      {kAbs, Passed()}, {kCos, NotRun("cpu_contract_unsupported")}, {kSin, Passed()}};
  RunOutcomes after =
      RunOf({{kClone, clone}, {kAbs, by_clone}, {kCos, Passed()}, {kSin, by_sin}, {kTan, tan}});

  RunOutcomes on_older = RunOf(before, {}, true, "2.7.0");
  RunDiff diff = DiffRuns(on_older, after, &older, &newer);
  EXPECT_THAT(Ids(diff, RunDiff::kByPyTorch), ElementsAre(kClone, kAbs, kCos));
  EXPECT_THAT(Ids(diff, RunDiff::kNewFailure), ElementsAre(kSin));
  EXPECT_THAT(Ids(diff, RunDiff::kAppeared), ElementsAre(kTan));
  diff = DiffRuns(after, on_older, &newer, &older);
  EXPECT_THAT(Ids(diff, RunDiff::kByPyTorch), ElementsAre(kClone, kAbs, kCos));
  EXPECT_THAT(Ids(diff, RunDiff::kFixed), ElementsAre(kSin));
  EXPECT_THAT(Ids(diff, RunDiff::kVanished), ElementsAre(kTan));

  RunOutcomes on_same = RunOf(before);
  diff = DiffRuns(on_same, after, nullptr, nullptr);
  EXPECT_THAT(Ids(diff, RunDiff::kNewFailure), ElementsAre(kClone, kAbs, kSin));
}

TEST(CaseWords, EveryCheckThatIsReachedHasSome) {
  const auto reach =
      nlohmann::json::parse(ReadFile(TORCHCTS_SOURCE_DIR "/evidence/reach.json").value());
  ASSERT_GT(reach.size(), 100);
  for (const auto& row : reach.items()) {
    const std::vector<std::string> parts = absl::StrSplit(row.key(), '/');
    EXPECT_NE(WhatItChecks(absl::StrCat(parts[0], "/x/", parts[1], "/any")), "") << row.key();
  }
  // An operator may have a check's name.
  EXPECT_THAT(WhatItChecks("strides/empty/offset/float32"), HasSubstr("storage offsets"));
}

}  // namespace
}  // namespace torchcts
