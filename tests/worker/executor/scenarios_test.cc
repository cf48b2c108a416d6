#include "tests/worker/executor/support.h"
#include "worker/executor/base/text.h"
#include "worker/executor/scenarios/all.h"
#include "worker/executor/scenarios/container_formats.h"
#include "worker/executor/scenes/scene_judge.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;

const Settings kEveryClaim;

Record Played(const Play& play, const std::string& op = "") {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  return Perform(play, {.settings = kEveryClaim, .op = op});
}

std::string SymptomOfRecord(const Record& reference, const Record& actual,
                            const std::string& category = "elementwise") {
  const Assessment assessment =
      AssessRecord(reference, actual, category, [](int) { return Record(); }, kEveryClaim);
  return assessment.findings.empty() ? "pass" : assessment.findings.front().symptom;
}

// For what sim cannot host. tests/e2e/test_claims.py runs these by name.
class WrongAnswer : public testing::TestWithParam<const char*> {};

TEST_P(WrongAnswer, FailsEachScenarioOfTheCapability) {
  SetShareDir(TORCHCTS_SOURCE_DIR);
  int tried = 0;
  for (const Scenario& scenario : AllScenarios()) {
    if (!scenario.needs.starts_with(GetParam()) || !scenario.python.empty()) continue;
    SCOPED_TRACE(Cat(scenario.op, '/', scenario.check));
    const Record reference = Played(scenario.acts.front().play, scenario.op);
    EXPECT_THAT(reference.broken, testing::IsEmpty());
    ASSERT_FALSE(reference.error) << reference.error->message;
    for (size_t i = 0; i < reference.shown.size(); ++i, ++tried) {
      Record actual = Played(scenario.acts.front().play, scenario.op);
      EXPECT_EQ(SymptomOfRecord(reference, actual, scenario.category), "pass");
      actual.shown.at(i).output.values.view({-1})[-1].add_(1);
      EXPECT_EQ(SymptomOfRecord(reference, actual, scenario.category), "wrong_value");
    }
  }
  EXPECT_GT(tried, 5);
}

INSTANTIATE_TEST_SUITE_P(, WrongAnswer, testing::Values("sparse", "nested", "native_quantization"),
                         [](const auto& info) { return std::string(info.param); });

TEST(Scenes, WhatIsShownMustHaveCpusFormAndBeAllThere) {
  const auto showing = [](at::Tensor (*change)(const at::Tensor&), int count = 2) {
    return Played([=](Scene& s) {
      for (int i = 0; i < count; ++i) s.Show(Cat("x", i), change(s.Random({2, 3})));
    });
  };
  const auto same = [](const at::Tensor& x) { return x; };
  const Record reference = showing(same);
  EXPECT_EQ(SymptomOfRecord(reference, showing(same)), "pass");
  EXPECT_EQ(SymptomOfRecord(reference, showing(same, 1)), "wrong_shape");
  EXPECT_EQ(SymptomOfRecord(reference, showing(same, 3)), "wrong_shape");
  EXPECT_EQ(SymptomOfRecord(reference, showing([](auto& x) { return x.to_sparse(); })),
            "wrong_layout");
  EXPECT_EQ(SymptomOfRecord(reference, showing([](auto& x) { return x.to(at::kDouble); })),
            "wrong_dtype");
  EXPECT_EQ(SymptomOfRecord(reference, showing([](auto&) { return at::Tensor(); })), "wrong_shape");
}

TEST(Scenes, AnExpectedValueHasItsTolerance) {
  const auto off_by = [](double factor) {
    return SymptomOfRecord({}, Played([=](Scene& s) {
                             const at::Tensor x = s.Random({5}, 1, 2);
                             s.Expect("x", x.mul(factor), x, "elementwise");
                           }));
  };
  EXPECT_EQ(off_by(1 + 4e-5), "pass");
  EXPECT_EQ(off_by(1 + 4e-4), "wrong_value");
}

TEST(Scenes, AnErrorThatOnlySaysNotImplementedIsNoRefusal) {
  const auto raising = [](void (*action)()) {
    return SymptomOfRecord({}, Played([=](Scene& s) { s.RequireRaises("it", action); }));
  };
  EXPECT_EQ(raising([] { TORCH_CHECK(false, "no"); }), "pass");
  EXPECT_EQ(raising([] {}), "missing_error");
  EXPECT_EQ(raising([] { TORCH_CHECK_NOT_IMPLEMENTED(false, "no"); }), "not_implemented");
}

TEST(Scenes, OneThatChecksNothingDoesNotPass) {
  static ProgressPage page;
  Progress progress(page);
  const Device cpu("cpu");
  SetShareDir(TORCHCTS_SOURCE_DIR);
  const Verdict verdict = JudgeAct({}, [](Scene& s) { s.Random({3}).sin(); }, {kEveryClaim, &cpu},
                                   {cpu, kEveryClaim, progress, Dtype::Float});
  EXPECT_EQ(verdict.finding.value_or(Finding()).symptom, "harness");
}

const ContainerFormat& FormatNamed(std::string_view name) {
  return *std::ranges::find(ContainerFormats(), name, &ContainerFormat::name);
}

TEST(Containers, EightBitFloatsAreThoseOfPyTorch) {
  const std::pair<const char*, Dtype> pairs[] = {{"fp8_e4m3fn", at::kFloat8_e4m3fn},
                                                 {"fp8_e5m2", at::kFloat8_e5m2},
                                                 {"fp8_e4m3fnuz", at::kFloat8_e4m3fnuz},
                                                 {"fp8_e5m2fnuz", at::kFloat8_e5m2fnuz},
                                                 {"e8m0fnu", at::kFloat8_e8m0fnu}};
  for (const auto& [name, dtype] : pairs) {
    const at::Tensor theirs = Op("arange", {256}).to(at::kByte).view(dtype).to(at::kDouble);
    EXPECT_TRUE(TensorOf(FormatNamed(name).numbers).allclose(theirs, 0, 0, true)) << name;
  }
}

TEST(Containers, SmallFloatsAreThoseOfTheMxSpecification) {
  EXPECT_THAT(FormatNamed("mxfp4").numbers,
              ElementsAre(0, .5, 1, 1.5, 2, 3, 4, 6, 0, -.5, -1, -1.5, -2, -3, -4, -6));
  const auto ends = [](const char* name) {
    return std::pair(FormatNamed(name).numbers[1], FormatNamed(name).numbers[31]);
  };
  EXPECT_EQ(ends("mxfp6_e3m2"), std::pair(0.0625, 28.0));
  EXPECT_EQ(ends("mxfp6_e2m3"), std::pair(0.125, 7.5));
}

TEST(Containers, AnMxScaleIsThePowerOfTwoThatPutsTheLargestInTheTopBinade) {
  std::vector<double> block(32, 0.1);
  block[7] = -0.9;
  const Container container = Quantize(FormatNamed("mxfp4"), block);
  EXPECT_THAT(container.scale_codes, ElementsAre(127 - 3));
  EXPECT_EQ(Dequantize(FormatNamed("mxfp4"), container)[7], -0.75);
}

TEST(Containers, CodesArePackedInEachFormatsOrder) {
  const std::vector<uint8_t> codes = {1, 2, 0, 3};
  EXPECT_THAT(PackCodes(FormatNamed("int2_ternary"), codes), ElementsAre(0b11'00'10'01));
  EXPECT_THAT(PackCodes(FormatNamed("nf4"), codes), ElementsAre(0x12, 0x03));
  EXPECT_THAT(PackCodes(FormatNamed("nvfp4"), codes), ElementsAre(0x21, 0x30));
  EXPECT_THAT(PackCodes(FormatNamed("fp6_e2m3"), codes), ElementsAre(0x04, 0x20, 0x03));
}

RC_GTEST_PROP(Containers, DequantizingUndoesQuantizingToWithinAStep, (uint64_t seed)) {
  const ContainerFormat& format = ContainerFormats()[seed % ContainerFormats().size()];
  Rng rng(seed);
  std::vector<double> values(128);
  for (double& x : values) x = rng.Uniform(0.01, 3);
  const std::vector<double> back = Dequantize(format, Quantize(format, values));
  // The widest gaps are ternary's and E8M0's.
  const double step = format.bits == 2 ? 1.5 : format.bits == 4 || format.numbers[0] > 0 ? 1 : 0.75;
  for (size_t i = 0; i < values.size(); ++i) RC_ASSERT(std::abs(back[i] - values[i]) <= step);
}

}  // namespace
}  // namespace torchcts
