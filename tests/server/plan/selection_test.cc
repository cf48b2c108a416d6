#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include "server/plan/keyword.h"
#include "server/plan/target.h"
#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using testing::HasSubstr;

bool KeywordMatches(std::string_view expression, std::string_view id) {
  std::string subject;
  KeywordSubject(MakeCase(id), subject);
  return KeywordExpression::Parse(expression).value().Matches(subject);
}

TEST(Keyword, MatchesTheIdAndTorchCtsWords) {
  constexpr std::string_view kId = "opinfo/linalg.SVD/forward/float32";
  for (const char* expression :
       {"", " ", "svd", "LINALG.svd", "opinfo", "torch.float32", "clean", "test_op_forward",
        "test_op_forward[clean-linalg.svd-torch.float32]", "not add", "add or svd and clean"}) {
    EXPECT_TRUE(KeywordMatches(expression, kId)) << expression;
  }
  for (const char* expression : {"add", "has_nan", "test_op_backward", "(add or svd) and nan"}) {
    EXPECT_FALSE(KeywordMatches(expression, kId)) << expression;
  }
  EXPECT_FALSE(KeywordMatches("clean", "opinfo/add/has_nan/float32"));
  EXPECT_FALSE(KeywordMatches("torch.float16", "opinfo/add/forward/bfloat16"));
  EXPECT_TRUE(KeywordMatches("aten::add.out", "generated/add.out/out/float32"));
}

TEST(Keyword, AnErrorNamesItsColumn) {
  const std::pair<const char*, const char*> cases[] = {
      {"add and", "column 8"}, {"add mul", "column 5"}, {"(add", "column 5"}, {"add)", "column 4"},
      {"add|mul", "column 4"}, {"or add", "column 1"},  {"()", "column 2"},   {"not", "column 4"},
  };
  for (const auto& [text, column] : cases) {
    EXPECT_THAT(KeywordExpression::Parse(text).status().message(), HasSubstr(column)) << text;
  }
}

TEST(Keyword, LimitsDepthButNotTheLengthOfAChain) {
  const auto chain = [](std::string_view link) {
    return KeywordExpression::Parse(absl::StrJoin(std::vector(10'000, link), "") + "b");
  };
  EXPECT_THAT(chain("(").status().message(), HasSubstr("nested more than 100"));
  EXPECT_THAT(chain("not ").status().message(), HasSubstr("nested more than 100"));
  EXPECT_THAT(chain("a_long_word or ").status().message(), HasSubstr("longer than"));
  EXPECT_TRUE(chain("a or ").value().Matches("b"));
}

struct Formula {
  std::string text;
  bool value;
  // Of its outermost operator: 0 for `or`, 1 for `and`, 2 for the rest.
  int precedence;
};

// Over the words "yes" and "no", with only the parentheses that precedence needs.
Formula AnyFormula(int depth) {
  const auto operand = [&](int precedence) {
    Formula formula = AnyFormula(depth - 1);
    if (formula.precedence < precedence) formula.text = absl::StrCat("(", formula.text, ")");
    return formula;
  };
  const int kind = depth == 0 ? 3 : *rc::gen::resize(100, rc::gen::inRange(0, 4));
  if (kind == 3) {
    const bool value = *rc::gen::arbitrary<bool>();
    return {value ? "Yes" : "no", value, 2};
  }
  const Formula a = operand(kind);
  if (kind == 2) return {"not " + a.text, !a.value, 2};
  const Formula b = operand(kind);
  if (kind == 1) return {a.text + " and " + b.text, a.value && b.value, 1};
  return {a.text + "\tor  " + b.text, a.value || b.value, 0};
}

TEST(Keyword, EvaluatesAsBooleanLogicDoes) {
  EXPECT_TRUE(rc::check([] {
    const Formula formula = AnyFormula(5);
    RC_ASSERT(KeywordExpression::Parse(formula.text).value().Matches("eyes") == formula.value);
  }));
}

constexpr std::string_view kIds[] = {
    "opinfo/add/forward/float32",    "opinfo/add/forward/float16",
    "opinfo/add/has_nan/float32",    "opinfo/add/backward/float32",
    "opinfo/addmm/forward/float32",  "opinfo/div.floor_rounding/forward/float32",
    "generated/add.out/out/float32",
};

// A character for each of kIds: "x" if the target names it.
std::string Named(std::string_view text) {
  const absl::StatusOr<Target> target = ParseTarget(text);
  if (!target.ok()) return std::string(target.status().message());
  std::string marks;
  for (const std::string_view id : kIds) marks += target->Matches(MakeCase(id)) ? 'x' : '.';
  return marks;
}

TEST(Target, TakesIdsPrefixesAndTorchCtsForms) {
  const std::string forward = "torchcts/opinfo/test_opinfo_forward.py";
  const std::pair<std::string, std::string> cases[] = {
      {"opinfo/add/forward/float32", "x......"},
      {"opinfo/add/forward/torch.half\r", ".x....."},
      {"opinfo/add/forward/float32#3/a::b.py", "x......"},
      {"opinfo/add/forward", "xx....."},
      {"opinfo/add/", "xxxx..."},
      {"opinfo", "xxxxxx."},
      {"generated/aten::add.out", "......x"},
      {"torchcts", "xxxxxxx"},
      {"./torchcts/generated/", "......x"},
      {"/home/torchcts/venv/site-packages/torchcts/opinfo", "xxxxxx."},
      {forward, "xxx.xx."},
      {forward + "::test_op_forward", "xxx.xx."},
      {forward + "::test_op_forward[clean-add-torch.float32]", "x......"},
      {forward + "::test_op_forward[has_nan-add-torch.float32]", "..x...."},
      {forward + "::test_op_forward[clean-div-torch.float32]", ".....x."},
      {"opinfo/test_opinfo_backward.py::test_op_backward[add-torch.float32]", "...x..."},
      {"torchcts/generated/test_out_variants.py::test_generated_out_variant[aten::add.out[L3]]",
       "......x"},
  };
  for (const auto& [text, marks] : cases) EXPECT_EQ(Named(text), marks) << text;
}

TEST(Target, AMalformedOneSaysWhatWouldDo) {
  const std::pair<const char*, const char*> cases[] = {
      {"", "suite/operator/check/dtype"},
      {"add", "-k selects by a word"},
      {"opinf/add", "did you mean \"opinfo\"?"},
      {"opinfo//forward", "suite/operator/check/dtype"},
      {"opinfo/add/forward/float23", "did you mean \"float32\"?"},
      {"opinfo/add#3", "dtype#TRIAL"},
      {"opinfo/add/forward/float32#", "dtype#TRIAL"},
      {"torchcts/operators/test_unary.py", "use --suite operators"},
      {"opinfo/test_opinfo_forward.py::test_other", "expected test_op_forward"},
      {"opinfo/test_opinfo_forward.py::test_op_forward[add-torch.bool]", "input condition"},
      {"opinfo/test_opinfo_forward.py::test_op_forward[clean]", "an operator and a dtype"},
  };
  for (const auto& [text, advice] : cases) EXPECT_THAT(Named(text), HasSubstr(advice)) << text;
}

TEST(Target, AnIdWithAnyTrialNamesJustThatCase) {
  EXPECT_TRUE(rc::check([] {
    const std::string_view id = kIds[*rc::gen::inRange<size_t>(0, std::size(kIds))];
    const std::string trial = absl::StrCat(*rc::gen::arbitrary<std::string>(), "0");
    const Target target = ParseTarget(absl::StrCat(id, "#", trial)).value();
    RC_ASSERT(target.trial == trial);
    for (const std::string_view other : kIds) {
      RC_ASSERT(target.Matches(MakeCase(other)) == (other == id));
    }
  }));
}

TEST(Selection, AnyTextParsesOrIsAnInvalidArgument) {
  const std::vector<std::string> pieces = {"/",      "torchcts",
                                           "opinfo", "test_opinfo_forward.py",
                                           "::",     "test_op_forward",
                                           "[",      "]",
                                           "-",      "clean",
                                           "#",      " and ",
                                           "not",    "\xff",
                                           "(",      ")"};
  EXPECT_TRUE(rc::check([&] {
    std::string text;
    for (int i = *rc::gen::inRange(0, 16); i > 0; --i) text += *rc::gen::elementOf(pieces);
    for (const absl::Status& status :
         {ParseTarget(text).status(), KeywordExpression::Parse(text).status()}) {
      RC_ASSERT(status.ok() || absl::IsInvalidArgument(status));
      RC_ASSERT(status.message().find('\xff') == std::string_view::npos);
    }
  }));
}

}  // namespace
}  // namespace torchcts
