#include <set>

#include "tests/worker/executor/support.h"
#include "worker/executor/calls/twins.h"
#include "worker/executor/vary/axes.h"
#include "worker/executor/vary/design.h"

namespace torchcts {
namespace {

TEST(Rules, EveryPatternNamesAnOperator) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  EXPECT_THAT(UnmatchedPatterns(AllRuleNames()), testing::IsEmpty());
}

TEST(Rules, ANameThatOnlyLooksLikeAnothersGetsItsOwnRow) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  EXPECT_EQ(FindOperator("aten::istft")->rules.Word(Rule::kCategory), "fft");
  EXPECT_FALSE(FindOperator("aten::pow.Tensor_Tensor")->rules.Has(Rule::kMaxExtent));
  EXPECT_FALSE(FindOperator("aten::max.dim")->pointwise);
  EXPECT_TRUE(FindOperator("aten::max.other")->pointwise);
}

TEST(Decode, AMalformedCallNamesItsFault) {
  using testing::HasSubstr;
  using testing::ThrowsMessage;
  EXPECT_THAT([] { TrialOf("sin", "{}"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("self is missing")));
  EXPECT_THAT([] { TrialOf("sin", R"({"slef": 1})"); },
              ThrowsMessage<std::runtime_error>(HasSubstr("no argument slef")));
}

TEST(Decode, APythonNumberDoesNotPromoteATensor) {
  const Trial trial =
      TrialOf("mul.Tensor", R"({"self": {"sizes": []}, "other": 2.5})", Dtype::Half);
  EXPECT_EQ(Execute(trial, {}).outputs.at(0).values.scalar_type(), Dtype::Half);
}

TEST(Twins, CarryTheArgumentsOver) {
  const Call add =
      TrialOf("add.Tensor",
              R"({"self": {"sizes": [2]}, "other": {"sizes": [2], "values": [3, 4]}, "alpha": 2})")
          .call;
  const auto twin = [&](const char* name) {
    const std::optional<Call> call = MakeTwin(add, *FindOperator(name));
    Trial trial{call.value_or(add)};
    return call && SizeTargets(trial) ? Describe(trial.call) : "none";
  };
  EXPECT_EQ(twin("aten::add.out"),
            "aten::add.out(self=float32[2], other=float32[2], alpha=2, out=float32[2])");
  EXPECT_EQ(twin("aten::add_.Scalar"), "aten::add_.Scalar(self=float32[2], other=3.0, alpha=2)");
  EXPECT_EQ(twin("aten::_foreach_add_.List"),
            "aten::_foreach_add_.List(self=[float32[2], float32[2]], other=[float32[2], "
            "float32[2]], alpha=2)");
  EXPECT_EQ(twin("aten::_foreach_add.Scalar"), "none");  // It has no alpha.
}

TEST(Twins, AnOutFormIsSizedByTheFormWithItsOwnDtypeArguments) {
  const Call mm = TrialOf("mm", R"({"self": {"sizes": [2, 3]}, "mat2": {"sizes": [3, 4]}})").call;
  EXPECT_EQ(MakeTwin(mm, *FindOperator("aten::mm.out")).value().functional, mm.op);
}

TEST(Axes, ThoseThatMustAgreeMoveTogether) {
  Call mm = TrialOf("mm", R"({"self": {"sizes": [3, 3]}, "mat2": {"sizes": [3, 3]}})").call;
  const Axes axes = FindAxes(mm);
  ASSERT_EQ(axes.size(), 3);
  Rng rng(0);
  ASSERT_TRUE(Resize(mm, axes, {5, 6, 7}, 100, rng));
  EXPECT_EQ(DescribeShapes(mm), "[5, 6], [6, 7]");
  EXPECT_FALSE(Resize(mm, axes, {50, 6, 7}, 100, rng));
}

TEST(Axes, WhereCpuChecksNothingOnlyTheTabledOnesMove) {
  Call pool = TrialOf("adaptive_max_pool2d_backward", R"({"grad_output": {"sizes": [2, 1, 1, 2]},
      "self": {"sizes": [2, 1, 2, 2]},
      "indices": {"sizes": [2, 1, 1, 2], "dtype": "int64", "values": [0, 3, 2, 1]}})")
                  .call;
  const Axes axes = FindAxes(pool);
  ASSERT_EQ(axes.size(), 1);
  Rng rng(0);
  ASSERT_TRUE(Resize(pool, axes, {3}, 100, rng));
  EXPECT_EQ(DescribeShapes(pool), "[3, 1, 1, 2], [3, 1, 2, 2], [3, 1, 1, 2]");
  EXPECT_TRUE(pool.operands[2].values[2].equal(pool.operands[2].values[0]));
}

TEST(Axes, IndicesFollowWhatTheyIndex) {
  Call select = TrialOf("index_select", R"({"self": {"sizes": [4]}, "dim": 0,
      "index": {"sizes": [2], "dtype": "int64", "values": [0, 1]}})")
                    .call;
  Rng rng(0);
  ASSERT_TRUE(Grow(select, FindAxes(select), 0, 70000, rng));
  EXPECT_EQ(select.operands[1].values.max().item<int64_t>(), 69999);
}

RC_GTEST_PROP(Design, ACoverHoldsEveryItemAndNothingIdle, ()) {
  const auto candidates = *rc::gen::container<std::vector<std::vector<uint64_t>>>(
      rc::gen::unique<std::vector<uint64_t>>(rc::gen::inRange<uint64_t>(0, 200)));
  std::set<uint64_t> covered;
  for (const size_t chosen : Cover(candidates)) {
    const size_t before = covered.size();
    covered.insert(candidates[chosen].begin(), candidates[chosen].end());
    RC_ASSERT(covered.size() > before);
  }
  for (const auto& items : candidates) {
    for (const uint64_t item : items) RC_ASSERT(covered.contains(item));
  }
}

TEST(Design, ACapKeepsSamplesThatDifferInTheirOptions) {
  std::vector<Sample> samples(
      6, {"", TrialOf("sum.dim_IntList", R"({"self": {"sizes": [2, 3]}, "dim": [0]})").call});
  samples[5].call =
      TrialOf("sum.dim_IntList", R"({"self": {"sizes": [2, 3]}, "dim": [0], "keepdim": true})")
          .call;
  EXPECT_THAT(ChooseSamples(samples, {0, 1, 2, 3, 4, 5}, 2, true), testing::ElementsAre(0, 5));
  EXPECT_THAT(ChooseSamples(samples, {0, 1, 2, 3, 4, 5}, 4, true), testing::SizeIs(4));
}

}  // namespace
}  // namespace torchcts
