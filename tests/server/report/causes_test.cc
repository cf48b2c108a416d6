#include "server/report/causes.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <random>

namespace torchcts {
namespace {

using testing::ElementsAre;
using testing::Pair;

CaseRecord Failed(const std::string& overload, const std::vector<std::string>& needs = {},
                  const std::string& symptom = "wrong_value", const std::string& message = "") {
  static int count = 0;
  CaseRecord record = {.id = "case/" + std::to_string(++count)};
  v1::Failure& failure = record.failure.emplace();
  failure.set_symptom(symptom);
  failure.set_message(message);
  v1::Diagnosis& diagnosis = *failure.mutable_diagnosis();
  diagnosis.set_overload("aten::" + overload);
  diagnosis.set_complete(true);
  for (const std::string& kind : needs) {
    v1::Diagnosis::Need& need = *diagnosis.add_needs();
    need.set_kind(kind);
    need.set_text("with " + kind);
  }
  return record;
}

std::vector<Cause> Ranked(const std::vector<CaseRecord>& records) {
  CauseBook book;
  for (const CaseRecord& record : records) book.Add(record);
  return book.Rank();
}

std::vector<std::pair<size_t, std::string>> Titles(const std::vector<CaseRecord>& records) {
  std::vector<std::pair<size_t, std::string>> titles;
  for (const Cause& cause : Ranked(records)) titles.emplace_back(cause.cases.size(), cause.title);
  return titles;
}

TEST(Causes, FormsOfAnOperatorAreOneCauseAndTheLargestComesFirst) {
  EXPECT_THAT(
      Titles({Failed("abs"), Failed("add.Tensor"), Failed("add_.Tensor"), Failed("add.out")}),
      ElementsAre(Pair(3, "add gives wrong values"), Pair(1, "abs gives wrong values")));
}

TEST(Causes, ARefusalIsKeptApartFromABug) {
  const std::vector<Cause> causes =
      Ranked({Failed("sin"), Failed("sin", {}, "raised", "bfloat16 is Not Supported"),
              Failed("sin", {}, "not_implemented"), Failed("sin", {}, "raised", "bad launch")});
  ASSERT_EQ(causes.size(), 3);
  EXPECT_EQ(causes[0].kind, Cause::kUnsupported);
  EXPECT_EQ(causes[0].cases.size(), 2);
  EXPECT_EQ(causes[1].kind, Cause::kWrong);
  EXPECT_EQ(causes[2].kind, Cause::kRaised);
}

TEST(Causes, TwoBugsOfAnOperatorAreToldApartByTheirNeeds) {
  EXPECT_THAT(Titles({Failed("mm", {"offset"}), Failed("mm", {"offset", "size"}),
                      Failed("mm", {"offset"}), Failed("mm", {"nan"})}),
              ElementsAre(Pair(3, "mm gives wrong values, only with offset"),
                          Pair(1, "mm gives wrong values, only with nan")));
}

TEST(Causes, ABugThatOftenNeedsNothingHasNoCondition) {
  EXPECT_THAT(Titles({Failed("mm"), Failed("mm", {"offset"}), Failed("mm", {"size"})}),
              ElementsAre(Pair(3, "mm gives wrong values")));
}

TEST(Causes, ManyOperatorsThatNeedOneLayoutShareACause) {
  std::vector<CaseRecord> records;
  for (const char* op : {"abs", "cos", "exp", "log"}) records.push_back(Failed(op, {"offset"}));
  EXPECT_EQ(Ranked(records).size(), 4);
  records.push_back(Failed("sin", {"offset"}));
  EXPECT_THAT(Titles(records),
              ElementsAre(Pair(5,
                               "each of 5 operators (abs, cos, exp, ...) gives wrong values, only "
                               "when a tensor has a storage offset")));
}

TEST(Causes, EachCaseIsInOneCauseWhateverTheOrder) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    std::mt19937 random(seed);
    const auto any = [&](const std::vector<std::string>& words) {
      return words[random() % words.size()];
    };
    std::vector<CaseRecord> records(random() % 80);
    std::vector<std::string> ids;
    for (CaseRecord& record : records) {
      std::vector<std::string> needs(random() % 3);
      for (std::string& need : needs) need = any({"offset", "offset", "strided", "nan"});
      record = Failed(any({"abs", "abs_", "cos", "exp", "log", "mm", "sin"}), needs,
                      any({"wrong_value", "wrong_value", "wrong_shape", "crash", "transfer"}));
      record.failure->mutable_diagnosis()->set_complete(random() % 4 > 0);
      ids.push_back(record.id);
    }
    const auto before = Titles(records);
    std::ranges::shuffle(records, random);
    RC_ASSERT(Titles(records) == before);

    std::vector<std::string> listed;
    for (const Cause& cause : Ranked(records)) {
      RC_ASSERT(std::ranges::count(cause.cases, cause.example.id) == 1);
      listed.insert(listed.end(), cause.cases.begin(), cause.cases.end());
    }
    RC_ASSERT(std::ranges::is_permutation(listed, ids));
  }));
}

}  // namespace
}  // namespace torchcts
