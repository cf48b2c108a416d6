#include <cmath>

#include "tests/worker/executor/support.h"

namespace torchcts {
namespace {

Spoil Times(double factor) {
  return [=](auto& outputs) { outputs[0].values.mul_(factor); };
}

Spoil SetFirst(double value) {
  return [=](auto& outputs) { outputs[0].values.view({-1})[0].fill_(value); };
}

Trial Exp(Dtype dtype = Dtype::Float) {
  return TrialOf("exp", R"({"self": {"sizes": [3, 4], "range": [0.1, 2]}})", dtype);
}

TEST(Values, TiersAreGoldenThenUsableThenWrong) {
  const Assessment golden = AssessSpoiled(Exp(), Times(1 + 5e-6));
  EXPECT_TRUE(golden.findings.empty());
  EXPECT_FALSE(golden.precision.missed_golden);
  EXPECT_GT(golden.precision.max_ulps, 30);

  const Assessment usable = AssessSpoiled(Exp(), Times(1 + 4e-5));
  EXPECT_TRUE(usable.findings.empty());
  EXPECT_TRUE(usable.precision.missed_golden);
  EXPECT_THAT(usable.precision.warning, testing::HasSubstr("usable"));

  EXPECT_EQ(SymptomOf(Exp(), Times(1 + 2e-4)), "wrong_value");
}

TEST(Values, TheWorstElementIsNamed) {
  const Assessment assessment = AssessSpoiled(Exp(), [](auto& outputs) {
    outputs[0].values[0][1].add_(0.01);
    outputs[0].values[2][3].fill_(100);
  });
  const Finding::Element& worst = *assessment.findings.at(0).worst;
  EXPECT_EQ(worst.index, "[2, 3]");
  EXPECT_EQ(worst.actual, "100");
  EXPECT_EQ(worst.mismatched, 2);
  EXPECT_EQ(worst.category, "elementwise");
}

TEST(Values, ZerosNeverPassHoweverSmallTheResult) {
  for (const Dtype dtype : {Dtype::Float, Dtype::BFloat16, Dtype::ComplexFloat}) {
    const Trial tiny = TrialOf("mul.Tensor", R"({"self": {"sizes": [8]}, "other": 1e-9})", dtype);
    EXPECT_EQ(SymptomOf(tiny, Times(0)), "wrong_value") << dtype;
  }
}

Trial GradientOf(const std::string& overload, const std::string& args, Dtype dtype = Dtype::Float) {
  Trial trial = TrialOf(overload, args, dtype);
  trial.expect = Trial::kGradients;
  trial.differentiate = {0};
  return trial;
}

Spoil Plus(double shift) {
  return [=](auto& outputs) { outputs[0].values.add_(shift); };
}

TEST(Values, TheGradientOfSincIsNoisyOnlyNearZero) {
  const auto near = [](const std::string& x) {
    return GradientOf("sinc", R"({"self": {"sizes": [1], "values": [)" + x + "]}}");
  };
  EXPECT_EQ(SymptomOf(near("1e-5"), Plus(0.01)), "pass");
  EXPECT_EQ(SymptomOf(near("1e-5"), Plus(1)), "wrong_value");
  EXPECT_EQ(SymptomOf(near("0.3"), Plus(0.01)), "wrong_value");
}

TEST(Values, OnlyTheGradientOfAttentionIsJudgedAtItsInputsScale) {
  // Equal values leave the query no gradient, and these leave the result tiny.
  const std::string args = R"({"query": {"sizes": [1, 1, 2, 2], "range": [1, 2]},
      "key": {"sizes": [1, 1, 2, 2], "range": [1, 2]},
      "value": {"sizes": [1, 1, 2, 2], "values": [1e-9, 1e-9, 1e-9, 1e-9]}})";
  const std::string name = "scaled_dot_product_attention";
  EXPECT_EQ(SymptomOf(GradientOf(name, args), Plus(1e-7)), "pass");
  EXPECT_EQ(SymptomOf(GradientOf(name, args), Plus(1e-4)), "wrong_value");
  EXPECT_EQ(SymptomOf(TrialOf(name, args), Plus(1e-7)), "wrong_value");
}

TEST(Values, AnOverflowIsLegalOnlyWhereCpusOwnIsAnUlpAway) {
  const auto sum = [](const std::string& second) {
    return TrialOf("add.Tensor",
                   R"({"self": {"sizes": [1], "values": [32752]},
        "other": {"sizes": [1], "values": [)" +
                       second + "]}}",
                   Dtype::Half);
  };
  EXPECT_EQ(SymptomOf(sum("32752"), SetFirst(kInfinity)), "pass");
  EXPECT_EQ(SymptomOf(sum("32752"), SetFirst(-kInfinity)), "wrong_value");
  EXPECT_EQ(SymptomOf(sum("32000"), SetFirst(kInfinity)), "wrong_value");
}

TEST(Values, ANormalisationOfTwoValuesNeedsOnlyAFiniteInputGradient) {
  const auto norm = [](const std::string& n) {
    Trial trial = GradientOf("layer_norm", R"({"input": {"sizes": [3, )" + n +
                                               R"(]}, "normalized_shape": [)" + n +
                                               R"(], "weight": {"sizes": [)" + n + "]}}");
    trial.differentiate = {0, 1};
    return trial;
  };
  EXPECT_EQ(SymptomOf(norm("2"), Plus(0.1)), "pass");
  EXPECT_EQ(SymptomOf(norm("2"), SetFirst(kNan)), "wrong_value");
  EXPECT_EQ(SymptomOf(norm("2"), [](auto& outputs) { outputs[1].values.add_(0.1); }),
            "wrong_value");
  EXPECT_EQ(SymptomOf(norm("3"), Plus(0.1)), "wrong_value");
}

TEST(Values, AWideInputDoesNotLoosenANormalisation) {
  for (const std::string range : {"[-9, 9]", "[-9e5, 9e5]"}) {
    const std::string args =
        R"({"normalized_shape": [16], "input": {"sizes": [3, 16], "range": )" + range + "}}";
    for (const Trial& trial : {TrialOf("layer_norm", args, Dtype::BFloat16),
                               GradientOf("layer_norm", args, Dtype::BFloat16)}) {
      EXPECT_EQ(SymptomOf(trial, Times(1.02)), "pass") << range;
      EXPECT_EQ(SymptomOf(trial, Times(0)), "wrong_value") << range;
    }
  }
}

TEST(Values, EqualInputsMayShareAGradientInAnyWayButMustGetAllOfIt) {
  const Trial tie = GradientOf("amax", R"({"self": {"sizes": [3], "values": [3, 3, 1]}})");
  const auto all_to = [](int winner) {
    return [=](auto& outputs) {
      const at::Tensor total = outputs[0].values.sum();
      outputs[0].values.zero_()[winner].copy_(total);
    };
  };
  EXPECT_EQ(SymptomOf(tie, all_to(0)), "pass");
  EXPECT_EQ(SymptomOf(tie, all_to(1)), "pass");
  EXPECT_EQ(SymptomOf(tie, all_to(2)), "wrong_value");
  EXPECT_EQ(SymptomOf(tie, Times(2)), "wrong_value");
  EXPECT_EQ(SymptomOf(tie, Times(0)), "wrong_value");
}

TEST(Values, APromotedResultIsHeldToItsOwnDtype) {
  const Trial sum = TrialOf("add.Tensor", R"({"self": {"sizes": [2], "values": [100.3, 200.7]},
      "other": {"sizes": [2], "dtype": "bfloat16", "values": [1, 2]}})");
  EXPECT_EQ(SymptomOf(sum, Times(1 + 1e-6)), "pass");
  EXPECT_EQ(SymptomOf(sum, Times(1.002)), "wrong_value");
}

TEST(Values, ARangeOfWholeNumbersIsExact) {
  const Trial range = TrialOf("arange.start", R"({"start": 3, "end": 7, "dtype": "int32"})");
  EXPECT_EQ(SymptomOf(range, SetFirst(2)), "wrong_value");
}

TEST(Values, ADeviceWithNoStridesIsJudgedByItsValues) {
  const Trial select =
      TrialOf("select.int", R"({"self": {"sizes": [3, 4]}, "dim": 1, "index": 2})");
  const auto forget_layout = [](auto& outputs) {
    outputs[0].strides.clear();
    outputs[0].offset.reset();
  };
  EXPECT_EQ(SymptomOf(select, forget_layout), "pass");
  EXPECT_EQ(SymptomOf(select, [](auto& outputs) { outputs[0].offset = 0; }), "wrong_strides");
  EXPECT_EQ(SymptomOf(select,
                      [&](auto& outputs) {
                        forget_layout(outputs);
                        Plus(1)(outputs);
                      }),
            "wrong_value");
}

TEST(Values, TheTailOfNdtrIsAsExactAsOnePlusErf) {
  const Trial tail =
      TrialOf("special_ndtr", R"({"self": {"sizes": [], "values": [-5]}})", Dtype::Int);
  EXPECT_EQ(SymptomOf(tail, Plus(2e-7)), "pass");
  EXPECT_EQ(SymptomOf(tail, Plus(2e-6)), "wrong_value");
}

TEST(Values, AnOverrideIsLiteral) {
  const Trial tiny = TrialOf("mul.Tensor", R"({"self": {"sizes": [8]}, "other": 1e-9})");
  Settings settings;
  settings.tolerance_overrides = {{"elementwise", "float32", {0, 1e-3}, {0, 1e-3}}};
  EXPECT_EQ(SymptomOf(tiny, Times(0), settings), "pass");
  settings.tolerance_overrides[0].dtype = "float16";
  EXPECT_EQ(SymptomOf(tiny, Times(0), settings), "wrong_value");
}

TEST(Values, NanAndInfinityAreNotNumbersNorEachOther) {
  EXPECT_EQ(SymptomOf(Exp(), SetFirst(NAN)), "wrong_value");
  EXPECT_EQ(SymptomOf(Exp(), SetFirst(INFINITY)), "wrong_value");
  Trial log = TrialOf("log", R"({"self": {"sizes": [2], "values": [-1, 2]}})");
  EXPECT_EQ(SymptomOf(log, SetFirst(-NAN)), "pass");
  EXPECT_EQ(SymptomOf(log, SetFirst(0)), "wrong_value");
  EXPECT_EQ(SymptomOf(log, SetFirst(-INFINITY)), "wrong_value");
  log.ignore_nans = true;
  EXPECT_EQ(SymptomOf(log, SetFirst(0)), "pass");
}

TEST(Values, TheSignOfZeroCountsOnlyWhereAskedFor) {
  Trial neg = TrialOf("neg", R"({"self": {"sizes": [2], "values": [0, 1]}})");
  EXPECT_EQ(SymptomOf(neg, SetFirst(0.0)), "pass");
  neg.signed_zeros = true;
  EXPECT_EQ(SymptomOf(neg, SetFirst(0.0)), "wrong_value");
}

TEST(Values, IntegersAreExactInEveryBit) {
  const Trial sum =
      TrialOf("add.Tensor", R"({"self": {"sizes": [2]}, "other": 9007199254740993})", Dtype::Long);
  EXPECT_EQ(SymptomOf(sum, [](auto& outputs) { outputs[0].values.add_(1); }), "wrong_value");
}

TEST(Values, Float64OverrulesCpuButCpusErrorAdmitsNothingElse) {
  // In bfloat16 CPU adds these 4,096 ones up to 256.
  const Trial ones = TrialOf("index_add", R"({"self": {"sizes": [1], "values": [0]}, "dim": 0,
      "index": {"sizes": [4096], "dtype": "int64", "range": [0, 0]},
      "source": {"sizes": [4096], "range": [1, 1]}})",
                             Dtype::BFloat16);
  ASSERT_EQ(Execute(ones, {}).outputs[0].values.item<double>(), 256);
  EXPECT_EQ(SymptomOf(ones, SetFirst(4096)), "pass");
  EXPECT_EQ(SymptomOf(ones, SetFirst(1024)), "wrong_value");
}

TEST(Values, ASumMayErrByItsAccumulatorButMayNotDropATerm) {
  const Trial sum =
      TrialOf("sum", R"({"self": {"sizes": [4], "values": [10000.25, 0.5, -10000, -0.75]}})");
  EXPECT_EQ(SymptomOf(sum, SetFirst(0.001)), "pass");
  EXPECT_EQ(SymptomOf(sum, SetFirst(0.75)), "wrong_value");
}

TEST(Values, AnIllConditionedInputAdmitsItsNeighbours) {
  const Trial sine = TrialOf("sin", R"({"self": {"sizes": [1], "values": [100000.3]}})");
  const double x = sine.call.operands[0].values.item<double>();
  EXPECT_EQ(SymptomOf(sine, SetFirst(std::sin(x + 0.004))), "pass");
  EXPECT_EQ(SymptomOf(sine, SetFirst(std::sin(x + 0.5))), "wrong_value");
}

TEST(Values, AnExactMultipleIsNotNudged) {
  const Trial rest =
      TrialOf("remainder.Scalar", R"({"self": {"sizes": [2], "values": [6, 7]}, "other": 3})");
  EXPECT_EQ(SymptomOf(rest, SetFirst(3)), "wrong_value");
}

TEST(Values, EitherOneSidedDerivativeWillDoAtAKink) {
  Trial kink = TrialOf("abs", R"({"self": {"sizes": [2], "values": [0, 1]}})");
  kink.expect = Trial::kGradients;
  kink.differentiate = {0};
  EXPECT_EQ(SymptomOf(kink, SetFirst(0.25)), "pass");
  EXPECT_EQ(SymptomOf(kink, SetFirst(3)), "wrong_value");
  EXPECT_EQ(SymptomOf(kink, Times(-1)), "wrong_value");
}

TEST(Values, FlushedSubnormalsAndHalfPrecisionAreWarnings) {
  const Trial small =
      TrialOf("mul.Tensor", R"({"self": {"sizes": [1], "values": [1e-30]}, "other": 1e-10})");
  const Assessment flushed = AssessSpoiled(small, Times(0));
  EXPECT_TRUE(flushed.findings.empty());
  EXPECT_THAT(flushed.precision.warning, testing::HasSubstr("subnormal"));

  const Trial det =
      TrialOf("linalg_det", R"({"A": {"sizes": [2, 2], "values": [1.3, 0.2, 0.1, 1.7]}})");
  const Assessment half = AssessSpoiled(det, [](auto& outputs) {
    outputs[0].values = outputs[0].values.to(at::kHalf).to(at::kFloat);
  });
  EXPECT_TRUE(half.findings.empty());
  EXPECT_THAT(half.precision.warning, testing::HasSubstr("narrower dtype"));
}

TEST(Values, OnlyAnOutOfRangeConversionIsFree) {
  const Trial cast =
      TrialOf("_to_copy", R"({"self": {"sizes": [2], "values": [-300, 7.9]}, "dtype": "int8"})");
  EXPECT_EQ(SymptomOf(cast, SetFirst(-128)), "pass");
  EXPECT_EQ(SymptomOf(cast, [](auto& outputs) { outputs[0].values[1].fill_(8); }), "wrong_value");
}

TEST(Forms, ShapeDtypeDeviceAndAliasingAreExact) {
  EXPECT_EQ(SymptomOf(Exp(), [](auto& o) { o[0].values = o[0].values.view({4, 3}); }),
            "wrong_shape");
  EXPECT_EQ(SymptomOf(Exp(), [](auto& o) { o[0].values = o[0].values.to(at::kDouble); }),
            "wrong_dtype");
  EXPECT_EQ(SymptomOf(Exp(), [](auto& o) { o[0].on_device = false; }), "wrong_device");
  EXPECT_EQ(SymptomOf(Exp(), [](auto& o) { o[0].alias_of = 0; }), "wrong_aliasing");
  EXPECT_EQ(SymptomOf(Exp(), [](auto& o) { o.clear(); }), "wrong_shape");
  const Trial view = TrialOf("t", R"({"self": {"sizes": [3, 4]}})");
  EXPECT_EQ(SymptomOf(view, [](auto& o) { o[0].alias_of = -1; }), "wrong_aliasing");
  EXPECT_EQ(SymptomOf(view, [](auto& o) { o[0].strides = {3, 1}; }), "wrong_strides");
  EXPECT_EQ(SymptomOf(view, [](auto& o) { o[0].offset = 1; }), "wrong_strides");
}

TEST(Forms, OtherStridesOfANewTensorAreOnlyAWarning) {
  const Assessment assessment = AssessSpoiled(Exp(), [](auto& o) { o[0].strides = {1, 3}; });
  EXPECT_TRUE(assessment.findings.empty());
  EXPECT_THAT(assessment.precision.warning, testing::HasSubstr("strides"));
}

TEST(Forms, OneOutputsShapeHidesNoOthersValue) {
  const Assessment assessment =
      AssessSpoiled(TrialOf("aminmax", R"({"self": {"sizes": [3, 4]}, "dim": 0})"), [](auto& o) {
        o[0].values = o[0].values.unsqueeze(0);
        o[1].values.add_(1);
      });
  ASSERT_EQ(assessment.findings.size(), 2);
  EXPECT_EQ(assessment.findings[1].symptom, "wrong_value");
}

}  // namespace
}  // namespace torchcts
