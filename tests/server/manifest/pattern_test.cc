#include "server/manifest/pattern.h"

#include <absl/strings/str_cat.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

namespace torchcts {
namespace {

using testing::HasSubstr;

// The answers are those of Python's re.search.
TEST(Pattern, SearchesAsPythonDoes) {
  const struct {
    std::string_view regex;
    std::string_view text;
    bool found;
  } cases[] = {
      {"mm", "addmm", true},
      {"^mm", "addmm", false},
      {"", "add", true},
      {"mm|", "add", true},
      {R"(^(?!linalg\.|fft\.))", "linalg.svd", false},
      {R"(^(?!linalg\.|fft\.))", "add", true},
      {"(?<!add)mm", "addmm", false},
      {"(?P<twice>m)(?P=twice)", "bmm", true},
      {"(?P<twice>m)(?P=twice)", "mv", false},
      {"(?P<b>b)?(?(b)mm|mv)", "bmm", true},
      {R"(\Aadd\Z)", "add", true},
      {"^ad{,2}$", "add", true},
      {"^ad{,1}$", "add", false},
      {"a{b", "a{b", true},
      {"(?i)ADD", "add", true},
      {"(?a)add", "add", true},
      {"(?x) a d d  # spaced out", "add", true},
      {"(?i:A)dd(?#[)", "add", true},
      {R"(\<add)", "add", false},
      {"[[:alpha:]]", "x", false},
      {"[]x]", "]", true},
      {R"(\u0061dd)", "add", true},
  };
  for (const auto& [regex, text, found] : cases) {
    const absl::StatusOr<Pattern> pattern = Pattern::Compile(regex);
    ASSERT_TRUE(pattern.ok()) << pattern.status();
    EXPECT_EQ(pattern->Search(text).value(), found) << regex << " on " << text;
  }
}

TEST(Pattern, RefusesWhatPythonRefuses) {
  for (const std::string_view regex :
       {"(", "a)", "[a", "*add", "a\\", R"(\p{L})", "(?R)", "(*FAIL)", "(?<=a+)b", "(?P=none)"}) {
    EXPECT_THAT(Pattern::Compile(regex).status().message(), HasSubstr("not a valid regex"))
        << regex;
  }
}

TEST(Pattern, TakesAListOfEveryOperator) {
  std::string regex = "^(op0";
  for (int i = 1; i < 4000; ++i) absl::StrAppend(&regex, "|op", i);
  const absl::StatusOr<Pattern> pattern = Pattern::Compile(regex + ")$");
  ASSERT_TRUE(pattern.ok()) << pattern.status();
  EXPECT_TRUE(pattern->Search("op3999").value());
  EXPECT_FALSE(pattern->Search("op4000").value());
}

TEST(Pattern, RefusesDeepNesting) {
  EXPECT_FALSE(Pattern::Compile(std::string(20'000, '(') + std::string(20'000, ')')).ok());
}

TEST(Pattern, ARunawaySearchIsAnError) {
  EXPECT_THAT(Pattern::Compile(R"((\w+)*\d)").status().message(), HasSubstr("too costly"));

  std::string names;
  for (int i = 0; i < 5000; ++i) names += "|_scaled_dot_" + std::to_string(i);
  EXPECT_TRUE(Pattern::Compile("add" + names).ok());
  EXPECT_THAT(Pattern::Compile(R"((\w+)*\d)" + names).status().message(), HasSubstr("too costly"));

  const absl::StatusOr<Pattern> pattern = Pattern::Compile("(x+x+)+y");
  ASSERT_TRUE(pattern.ok());
  EXPECT_THAT(pattern->Search(std::string(60, 'x')).status().message(), HasSubstr("too costly"));
}

}  // namespace
}  // namespace torchcts
