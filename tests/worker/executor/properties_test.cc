// Each judge of answers that are not unique takes another legal one, and refuses a wrong one.
#include <random>

#include "tests/worker/executor/support.h"
#include "worker/executor/judge/randomness.h"
#include "worker/executor/judge/undefined.h"

namespace torchcts {
namespace {

struct Property {
  const char* overload;
  const char* args;
  Spoil legal;
  Spoil wrong;
};

Spoil Indices(const std::vector<double>& indices) {
  return [=](auto& o) {
    o.back().values = Cast(TensorOf(indices), at::kLong).view(o.back().values.sizes());
  };
}

Spoil Negate(const std::vector<size_t>& outputs) {
  return [=](auto& o) {
    for (const size_t output : outputs) o[output].values.neg_();
  };
}

TEST(Properties, TakeAnotherLegalAnswerAndRefuseAWrongOne) {
  const char* matrix = R"({"self": {"sizes": [3, 3]}})";
  const char* named_a = R"({"A": {"sizes": [3, 3]}})";
  const Property properties[] = {
      {"sort", R"({"self": {"sizes": [3], "values": [2, 1, 1]}})", Indices({2, 1, 0}),
       Indices({1, 1, 0})},
      {"argsort", R"({"self": {"sizes": [3], "values": [2, 1, 1]}})", Indices({2, 1, 0}),
       Indices({0, 1, 2})},
      {"sort.stable", R"({"self": {"sizes": [3], "values": [2, 1, 1]}, "stable": true})",
       Indices({1, 2, 0}), Indices({2, 1, 0})},
      {"topk", R"({"self": {"sizes": [3], "values": [5, 1, 5]}, "k": 2})", Indices({2, 0}),
       Indices({0, 3})},
      {"mode", R"({"self": {"sizes": [3], "values": [5, 1, 5]}})", Indices({0}), Indices({1})},
      {"max_pool2d_with_indices",
       R"({"self": {"sizes": [1, 2, 2], "values": [5, 1, 5, 2]}, "kernel_size": 2})", Indices({2}),
       Indices({3})},
      {"_unique2", R"({"self": {"sizes": [3], "values": [5, 1, 5]}, "sorted": false})",
       [](auto& o) { o[0].values = o[0].values.flip(0); }, [](auto& o) { o[0].values.fill_(5); }},
      {"linalg_svd", named_a, Negate({0, 2}), Negate({0})},
      {"linalg_qr", named_a, Negate({0, 1}), Negate({1})},
      {"linalg_eigh", matrix, Negate({1}), [](auto& o) { o[1].values = o[1].values.flip(1); }},
      {"linalg_eig", matrix,
       [](auto& o) { o[0].values = o[0].values.flip(0), o[1].values = o[1].values.flip(1); },
       [](auto& o) { o[0].values = o[0].values.roll(1); }},
      {"linalg_lu_factor", R"({"A": {"sizes": [2, 2], "values": [1, 2, 1, 5]}})",
       [](auto& o) {
         o[0].values = TensorOf({1, 5, 1, -3}).to(at::kFloat).view({2, 2}), o[1].values.fill_(2);
       },
       [](auto& o) { o[1].values.fill_(2); }},
      {"resize_", R"({"self": {"sizes": [2]}, "size": [4]})",
       [](auto& o) { o[0].values[3].fill_(1); }, [](auto& o) { o[0].values[1].fill_(100); }},
      {"empty.memory_format", R"({"size": [2]})", [](auto& o) { o[0].values.fill_(1); },
       [](auto& o) { o[0].values = o[0].values.to(at::kHalf); }},
      {"rand", R"({"size": [8]})", [](auto& o) { o[0].values.fill_(0.5); },
       [](auto& o) { o[0].values[3].fill_(1); }},
      {"randn", R"({"size": [8]})", [](auto& o) { o[0].values.neg_(); },
       [](auto& o) { o[0].values[3].fill_(NAN); }},
      {"randperm", R"({"n": 3})", Indices({2, 0, 1}), Indices({2, 0, 2})},
  };
  for (const Property& property : properties) {
    SCOPED_TRACE(property.overload);
    const Trial trial = TrialOf(property.overload, property.args);
    EXPECT_EQ(SymptomOf(trial, property.legal), "pass");
    EXPECT_NE(SymptomOf(trial, property.wrong), "pass");
  }
}

TEST(Undefined, OnlyDifferentValuesForOneElementAre) {
  const auto why = [](const std::string& index, const std::string& source) {
    const Trial trial = TrialOf(
        "put", R"({"self": {"sizes": [4]}, "index": {"sizes": [2], "dtype": "int64", "values": )" +
                   index + R"(}, "source": {"sizes": [2], "values": )" + source + "}}");
    return WhyUndefined(trial, Execute(trial, {}));
  };
  EXPECT_EQ(why("[0, 1]", "[5, 6]"), "");
  EXPECT_EQ(why("[1, 1]", "[5, 5]"), "");
  EXPECT_THAT(why("[1, 1]", "[5, 6]"), testing::HasSubstr("one element"));
}

TEST(Draws, AMaskOrNoiseMustTellWhatWasDrawn) {
  const Trial dropout =
      TrialOf("native_dropout", R"({"input": {"sizes": [64]}, "p": 0.25, "train": true})");
  const Trial rrelu = TrialOf("rrelu_with_noise", R"({"self": {"sizes": [64], "range": [-5, -1]},
      "noise": {"sizes": [64]}, "training": true})");
  for (const Trial& trial : {dropout, rrelu}) {
    EXPECT_EQ(SymptomOf(trial, [](auto&) {}), "pass");
    EXPECT_EQ(SymptomOf(trial, [](auto& o) { o[1].values = o[1].values.roll(1); }), "wrong_value");
  }
}

std::vector<double> NormalSample(uint64_t seed, double mean, double spread,
                                 double limit = INFINITY) {
  std::mt19937_64 engine(seed);
  std::normal_distribution<double> normal(mean, spread);
  std::vector<double> sample(1 << 15);
  for (double& x : sample) x = std::clamp(normal(engine), -limit, limit);
  std::ranges::sort(sample);
  return sample;
}

TEST(Distributions, AnotherStreamPassesAndAnotherShapeFails) {
  const std::vector<double> landmarks = NormalSample(1, 0, 1);
  const std::vector<double> reference = NormalSample(2, 0, 1);
  const auto compare = [&](const std::vector<double>& sample) {
    return CompareSamples(landmarks, reference, sample, 1e-7);
  };
  for (uint64_t seed = 3; seed < 13; ++seed) EXPECT_EQ(compare(NormalSample(seed, 0, 1)), "");
  EXPECT_NE(compare(NormalSample(3, 0.15, 1)), "");
  EXPECT_NE(compare(NormalSample(3, 0, 1.15)), "");
  EXPECT_NE(compare(NormalSample(3, 0, 1, /*limit=*/2.2)), "");
}

}  // namespace
}  // namespace torchcts
