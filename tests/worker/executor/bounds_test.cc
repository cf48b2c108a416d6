// Holds the judge's bounds to exact arithmetic, with kernels written out here: a right one passes
// in any order of summation, and one with a narrow accumulator or a dropped term fails.
#include <cmath>
#include <span>

#include "tests/worker/executor/support.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

using Terms = std::span<const double>;
using Summation = std::function<double(Terms)>;

double InFloat32(double x) { return static_cast<float>(x); }
double InFloat16(double x) { return c10::Half(static_cast<float>(x)); }
double InBfloat16(double x) { return c10::BFloat16(static_cast<float>(x)); }

double InOrder(Terms terms, double (*round)(double) = InFloat32) {
  double sum = 0;
  for (const double term : terms) sum = round(sum + term);
  return sum;
}

double Pairwise(Terms terms) {
  if (terms.size() == 1) return InFloat32(terms[0]);
  const size_t half = terms.size() / 2;
  return InFloat32(Pairwise(terms.first(half)) + Pairwise(terms.subspan(half)));
}

// Partial sums over tiles that follow each other, as split-k has; or interleaved, as lanes are.
Summation InParts(size_t parts, bool interleaved) {
  return [=](Terms terms) {
    std::vector<double> sums(parts);
    for (size_t i = 0; i < terms.size(); ++i) {
      double& sum = sums[interleaved ? i % parts : i * parts / terms.size()];
      sum = InFloat32(sum + InFloat32(terms[i]));
    }
    return InOrder(sums);
  };
}

// In whole numbers of 2^-48. Inputs are multiples of 2^-24, so their products lose nothing.
double Exactly(Terms terms) {
  int64_t sum = 0;
  for (const double term : terms) sum += std::llround(std::ldexp(term, 48));
  return std::ldexp(static_cast<double>(sum), -48);
}

const std::pair<const char*, Summation> kRightSummations[] = {
    {"exact", Exactly},
    {"in order", [](Terms terms) { return InOrder(terms); }},
    {"reversed", [](Terms terms) { return InOrder(std::vector(terms.rbegin(), terms.rend())); }},
    {"pairwise", Pairwise},
    {"7 tiles", InParts(7, false)},
    {"32 lanes", InParts(32, true)}};

double WithoutLastTerm(Terms terms) { return InOrder(terms.first(terms.size() - 1)); }

class Bounds : public testing::TestWithParam<Dtype> {
 protected:
  using Kernel = std::function<std::vector<double>(const Summation&)>;

  // Its operands are made multiples of 2^-24, and kept in `inputs_`.
  void Make(const std::string& overload, const std::string& args) {
    trial_ = TrialOf(overload, args, GetParam());
    inputs_.clear();
    for (Operand& operand : trial_->call.operands) {
      inputs_.push_back(Widened(operand.values).mul(0x1p24).round().div(0x1p24));
      operand.Set(inputs_.back().to(GetParam()));
      ASSERT_TRUE(Widened(operand.values).equal(inputs_.back()));
    }
  }

  Terms Row(int input, int64_t row) const {
    const int64_t length = inputs_[input].size(-1);
    return {inputs_[input].const_data_ptr<double>() + row * length, static_cast<size_t>(length)};
  }

  static double Dot(Terms a, Terms b, const Summation& sum) {
    std::vector<double> terms(a.size());
    std::ranges::transform(a, b, terms.begin(), std::multiplies());
    return sum(terms);
  }

  std::string Judged(const Kernel& kernel, const Summation& sum) const {
    return SymptomOf(*trial_, [&](std::vector<Output>& outputs) {
      outputs[0].values = TensorOf(kernel(sum)).view(outputs[0].values.sizes()).to(GetParam());
    });
  }

  void ExpectRightOnesToPass(const Kernel& kernel) const {
    for (const auto& [name, sum] : kRightSummations) EXPECT_EQ(Judged(kernel, sum), "pass") << name;
  }

  static double Narrowly(Terms terms) {
    return InOrder(terms, GetParam() == Dtype::BFloat16 ? InBfloat16 : InFloat16);
  }

  std::optional<Trial> trial_;
  std::vector<at::Tensor> inputs_;
};

TEST_P(Bounds, OfASum) {
  const Kernel kernel = [&](const Summation& sum) {
    std::vector<double> sums(inputs_[0].size(0));
    for (int64_t row = 0; row < std::ssize(sums); ++row) sums[row] = sum(Row(0, row));
    return sums;
  };
  Make("sum.dim_IntList", R"({"self": {"sizes": [16, 8195], "range": [0, 2]}, "dim": [1]})");
  ExpectRightOnesToPass(kernel);
  EXPECT_EQ(Judged(kernel, Narrowly), "wrong_value");
  Make("sum.dim_IntList", R"({"self": {"sizes": [64, 1025], "range": [-2, 2]}, "dim": [1]})");
  ExpectRightOnesToPass(kernel);
  EXPECT_EQ(Judged(kernel, WithoutLastTerm), "wrong_value");
}

TEST_P(Bounds, OfAProduct) {
  const Kernel kernel = [&](const Summation& sum) {
    std::vector<double> product;
    for (int64_t row = 0; row < inputs_[0].size(0); ++row) {
      for (int64_t column = 0; column < inputs_[1].size(0); ++column)
        product.push_back(Dot(Row(0, row), Row(1, column), sum));
    }
    return product;
  };
  Make("linear", R"({"input": {"sizes": [4, 4099], "range": [0, 2]},
                     "weight": {"sizes": [4, 4099], "range": [0, 2]}})");
  ExpectRightOnesToPass(kernel);
  EXPECT_EQ(Judged(kernel, Narrowly), "wrong_value");
  Make("linear", R"({"input": {"sizes": [12, 1025], "range": [-2, 2]},
                     "weight": {"sizes": [12, 1025], "range": [-2, 2]}})");
  ExpectRightOnesToPass(kernel);
  EXPECT_EQ(Judged(kernel, WithoutLastTerm), "wrong_value");
}

TEST_P(Bounds, OfAttention) {
  // As in flash attention, the keys come in tiles, and what has gathered is scaled down whenever
  // the maximum grows. `sum` runs over keys.
  size_t tile = 0;
  const Kernel kernel = [&](const Summation& sum) {
    const at::Tensor by_feature = Packed(inputs_[2].mT());
    const size_t keys = inputs_[1].size(-2);
    const size_t features = inputs_[2].size(-1);
    std::vector<double> result;
    for (int64_t query = 0; query < inputs_[0].size(-2); ++query) {
      std::vector<double> totals(features + 1);
      double highest = -kInfinity;
      for (size_t first = 0; first < keys; first += tile) {
        std::vector<double> weights(std::min(tile, keys - first));
        for (size_t i = 0; i < weights.size(); ++i)
          weights[i] =
              InFloat32(Dot(Row(0, query), Row(1, static_cast<int64_t>(first + i)), Exactly));
        const double before = std::exchange(highest, std::max(highest, std::ranges::max(weights)));
        for (double& weight : weights) weight = InFloat32(std::exp(weight - highest));
        for (size_t f = 0; f <= features; ++f) {
          const Terms values(by_feature.const_data_ptr<double>() + f * keys + first,
                             weights.size());
          totals[f] = InFloat32(totals[f] * std::exp(before - highest) +
                                (f < features ? Dot(weights, values, sum) : sum(weights)));
        }
      }
      for (size_t f = 0; f < features; ++f) result.push_back(totals[f] / totals[features]);
    }
    return result;
  };
  const auto make = [&](int queries, int keys, const char* query_range, const char* value_range) {
    Make("scaled_dot_product_attention",
         Cat(R"({"scale": 1.0, "query": {"sizes": [1, 1, )", queries, R"(, 8], "range": )",
             query_range, R"(}, "key": {"sizes": [1, 1, )", keys, R"(, 8], "range": [-2, 2]},)",
             R"("value": {"sizes": [1, 1, )", keys, R"(, 8], "range": )", value_range, "}}"));
    for (const size_t each : {size_t{64}, static_cast<size_t>(keys)}) {
      tile = each;
      ExpectRightOnesToPass(kernel);
    }
  };
  make(2, 4099, "[-0.01, 0.01]", "[0, 0.75]");
  EXPECT_EQ(Judged(kernel, Narrowly), "wrong_value");
  make(96, 65, "[-2, 2]", "[-2, 2]");
  EXPECT_EQ(Judged(kernel, WithoutLastTerm), "wrong_value");
}

INSTANTIATE_TEST_SUITE_P(, Bounds, testing::Values(Dtype::Float, Dtype::Half, Dtype::BFloat16),
                         [](const auto& info) { return std::string(DtypeName(info.param)); });

}  // namespace
}  // namespace torchcts
