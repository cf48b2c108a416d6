#include "server/plan/order.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <span>

#include "tests/server/plan/cases.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;

v1::PlannedCase Planned(std::string_view id, int cost = 10) {
  v1::PlannedCase planned;
  *planned.mutable_info() = MakeCase(id);
  planned.mutable_info()->set_cost(cost);
  planned.mutable_info()->set_group("shared");
  planned.set_disposition(v1::PlannedCase::DISPOSITION_RUN);
  return planned;
}

std::vector<std::string> Ids(const std::vector<v1::PlannedCase>& cases) {
  std::vector<std::string> ids;
  ids.reserve(cases.size());
  for (const v1::PlannedCase& planned : cases) ids.push_back(planned.info().id());
  return ids;
}

TEST(Order, ABudgetGoesWideBeforeItGoesDeep) {
  std::vector cases = {Planned("opinfo/add/forward/int8"), Planned("opinfo/add/forward/float32"),
                       Planned("opinfo/add/offsets/float32"),
                       Planned("opinfo/conv/forward/float32", 1000),
                       Planned("opinfo/sin/forward/float32")};
  v1::RunSpec spec;
  spec.set_budget_seconds(1);
  OrderCases(spec, cases);
  EXPECT_THAT(Ids(cases), ElementsAre("opinfo/add/forward/float32", "opinfo/sin/forward/float32",
                                      "opinfo/add/offsets/float32", "opinfo/add/forward/int8",
                                      "opinfo/conv/forward/float32"));
  EXPECT_EQ(cases[0].info().group(), cases[1].info().group());
  EXPECT_NE(cases[1].info().group(), cases[2].info().group());
}

TEST(Order, KeepsEveryCaseAndPutsTheFirstOnesFirst) {
  EXPECT_TRUE(rc::check([](const std::vector<std::pair<bool, int>>& drawn, bool budget) {
    v1::RunSpec spec;
    spec.set_budget_seconds(budget ? 1 : 0);
    std::vector<v1::PlannedCase> cases;
    std::vector<std::string> rest;
    for (const auto& [is_first, cost] : drawn) {
      const std::string id = "opinfo/op" + std::to_string(cases.size()) + "/forward/float32";
      cases.push_back(Planned(id, cost));
      is_first ? spec.add_first_cases(id) : rest.push_back(id);
    }
    OrderCases(spec, cases);
    const std::vector<std::string> ids = Ids(cases);
    const auto others = ids.begin() + spec.first_cases_size();
    RC_ASSERT(std::ranges::equal(std::span(ids.begin(), others), spec.first_cases()));
    RC_ASSERT(std::ranges::is_permutation(std::span(others, ids.end()), rest));
    RC_ASSERT(budget || std::ranges::equal(std::span(others, ids.end()), rest));
  }));
}

}  // namespace
}  // namespace torchcts
