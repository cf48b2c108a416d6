#include "worker/executor/judge/values.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/judge/numbers.h"
#include "worker/executor/judge/tolerance.h"
#include "worker/executor/judge/undefined.h"

namespace torchcts {
namespace {

// The device may be this many times as far from float64 as CPU is, up to as many usable bounds.
constexpr double kOwnErrorFactor = 4;
// In epsilons of the accumulator, times the sum of the terms' magnitudes. Summing mixed signs in
// any order errs by less than one; for equal signs the relative tolerance is the wider.
constexpr double kAccumulatorEpsilons = 8;
// In epsilons of the dtype, times the largest input or result.
constexpr double kInputEpsilons = 8;
// A second derivative that is zero, or nearly, is what terms of the size of 1 leave as they cancel.
constexpr double kSecondEpsilons = 64;
// An error above both of these earns a warning, even within the golden tier.
constexpr double kNotableUlps = 256;
constexpr double kNotableTimesCpu = 32;

std::string_view CategoryOf(const Trial& trial) {
  if (!trial.category.empty()) return trial.category;
  const std::string_view category = trial.call.op->rules.Word(Rule::kCategory);
  if (trial.expect != Trial::kGradients) return category.empty() ? "elementwise" : category;
  if (category == "matmul") return "matmul_backward";
  // These are wider than "backward" in some dtype.
  return category == "conv" || category == "sdpa" || category == "linalg" ? category : "backward";
}

// Whether PyTorch converts the inputs to the result's dtype before any arithmetic.
bool PromotesFirst(const Call& call, Dtype result) {
  if (!call.Value("dtype").isNone()) return true;
  return call.op->pointwise && std::ranges::any_of(call.DataOperands(), [&](int i) {
           const at::Tensor& values = call.operands[i].values;
           return values.scalar_type() == result && values.dim() > 0;
         });
}

// Any other result is only as exact as the coarsest dtype that it was computed from.
Dtype CoarsestDtype(const Trial& trial, Dtype result) {
  const Call& call = trial.call;
  if (trial.computed_in) return *trial.computed_in;
  if (trial.expect != Trial::kGradients && PromotesFirst(call, result)) return result;
  for (const int i : call.DataOperands()) {
    const at::Tensor& values = call.operands[i].values;
    const bool promoted_to_float = !IsInexact(values.scalar_type()) && call.op->has_out &&
                                   call.op->pointwise &&
                                   call.operands[0].values.scalar_type() != result;
    const Dtype dtype = promoted_to_float ? Dtype::Float : values.scalar_type();
    if (LimitsOf(dtype).epsilon > LimitsOf(result).epsilon) result = dtype;
  }
  return result;
}

// Holds the elements that differ, and excuses them one allowance at a time.
class Comparison {
 public:
  Comparison(const Trial& trial, const Output& expected, const at::Tensor& actual, size_t output,
             Opinions& opinions, const Settings& settings)
      : trial_(trial),
        rules_(trial.call.op->rules),
        output_(expected),
        actual_tensor_(actual),
        number_(output),
        opinions_(opinions),
        dtype_(actual.scalar_type()),
        inexact_(IsInexact(dtype_)),
        rounds_(CategoryOf(trial) != "exact" && CategoryOf(trial) != "copy" &&
                CategoryOf(trial) != "serialization"),
        precision_dtype_(inexact_ && rounds_ ? CoarsestDtype(trial, dtype_) : dtype_),
        tolerance_(ToleranceFor(CategoryOf(trial), precision_dtype_, settings)),
        spacing_(rounds_ ? LimitsOf(precision_dtype_).smallest_normal *
                               LimitsOf(precision_dtype_).epsilon
                         : 0),
        actual_(inexact_ ? actual : at::Tensor()),
        expected_(inexact_ ? expected.values : at::Tensor()) {}

  ValueVerdict Judge() {
    inexact_ ? JudgeInexact() : JudgeExact();
    if (pending_.empty()) return verdict_;
    ExcuseWhereCpuContradictsItself();
    verdict_.undefined = pending_.empty();
    if (!pending_.empty()) verdict_.finding = Report();
    return verdict_;
  }

 private:
  at::Tensor Opinion(int kind) { return opinions_.Of(kind, number_); }
  // As the device would have to store it.
  Numbers Rounded(int kind) {
    const at::Tensor values = Opinion(kind);
    return Numbers(values.defined() && values.is_complex() == actual_tensor_.is_complex()
                       ? values.to(dtype_)
                       : at::Tensor());
  }

  // No allowance for rounding covers this.
  bool WrongSignOfZero(int64_t i) const {
    return trial_.signed_zeros && inexact_ && actual_[i] == 0.0 && expected_[i] == 0.0 &&
           std::signbit(actual_[i].real()) != std::signbit(expected_[i].real());
  }

  template <class Accept>
  void Excuse(Accept accept) {
    std::erase_if(pending_, [&](int64_t i) { return !WrongSignOfZero(i) && accept(i); });
  }

  double Atol(const Tolerance::Tier& tier) const {
    return tier.literal ? tier.atol : tier.atol * std::min(scale_, 1.0);
  }
  double Bound(const Tolerance::Tier& tier, Number expected) const {
    return Atol(tier) + tier.rtol * Size(expected) + spacing_;
  }

  bool Close(Number actual, Number expected, const Tolerance::Tier& tier) const {
    if (IsFinite(actual) && IsFinite(expected))
      return Size(actual - expected) <= Bound(tier, expected);
    if (IsNan(expected) && trial_.ignore_nans) return true;
    if (IsFinite(actual) || IsFinite(expected)) return false;
    // Which of Inf and NaN an overflow ends in depends on the order of the arithmetic.
    if (rounds_ && (c10::isComplexType(dtype_) || rules_.Has(Rule::kLooseInfinities) ||
                    trial_.expect == Trial::kGradients)) {
      return true;
    }
    return IsNan(actual) ? IsNan(expected) : actual == expected;
  }

  void ExcuseCloseTo(const Numbers& opinion, const Tolerance::Tier& tier) {
    if (opinion) Excuse([&](int64_t i) { return Close(actual_[i], opinion[i], tier); });
  }

  void JudgeInexact() {
    for (int64_t i = 0; i < expected_.size(); ++i) {
      if (IsFinite(expected_[i])) scale_ = std::max(scale_, Size(expected_[i]));
    }
    for (int64_t i = 0; i < actual_.size(); ++i) {
      if (!Close(actual_[i], expected_[i], tolerance_.golden) || WrongSignOfZero(i))
        pending_.push_back(i);
    }
    verdict_.precision = MeasureErrors(actual_, expected_, scale_, LimitsOf(precision_dtype_),
                                       trial_.call.op->pointwise);
    for (const int kind : {Opinions::kWide, Opinions::kSingle}) {
      if (!pending_.empty()) ExcuseCloseTo(Rounded(kind), tolerance_.golden);
    }
    if (!pending_.empty()) ExcuseFlushedSubnormals();
    if (!pending_.empty()) ExcuseTiedGradients();
    if (pending_.empty()) return WarnIfFarAboveCpu();

    ExcuseCloseTo(expected_, tolerance_.usable);
    for (const int kind : {Opinions::kWide, Opinions::kSingle}) {
      if (!pending_.empty()) ExcuseCloseTo(Rounded(kind), tolerance_.usable);
    }
    if (rounds_ && !pending_.empty()) ExcuseLikeCpusOwnError();
    if (rounds_ && !pending_.empty() && rules_.Has(Rule::kInputScaled)) ExcuseInputRounding();
    if (rounds_ && !pending_.empty() && trial_.derivative == Trial::kSecond) {
      ExcuseWithin([&](int64_t) { return kSecondEpsilons * LimitsOf(precision_dtype_).epsilon; });
    }
    // Nudging would break ties both ways, and so admit a gradient that is lost or doubled.
    const bool picks = RoutesGradients() && rules_.Names(Rule::kCategory, "exact");
    const bool nudges = rounds_ && !picks && !rules_.Has(Rule::kSumLike);
    if (rounds_ && !pending_.empty() && rules_.Has(Rule::kSumLike)) ExcuseAccumulator();
    if (nudges && !pending_.empty()) ExcuseNudges();
    if (nudges && !pending_.empty()) ExcuseCpusScatter();
    verdict_.precision.missed_golden = true;
    verdict_.precision.warning =
        Cat(output_.name, " met only the usable tier of ", tolerance_.category);
  }

  void JudgeExact() {
    const size_t width = actual_tensor_.itemsize();
    const auto differs = [&](const at::Tensor& other, int64_t i) {
      return std::memcmp(static_cast<const char*>(actual_tensor_.const_data_ptr()) + i * width,
                         static_cast<const char*>(other.const_data_ptr()) + i * width, width) != 0;
    };
    // More than this cannot all be excused, and would only use up memory.
    constexpr size_t kMostPending = size_t{1} << 25;
    for (int64_t i = 0; i < actual_tensor_.numel() && pending_.size() < kMostPending; ++i) {
      if (differs(output_.values, i)) pending_.push_back(i);
    }
    if (tolerance_.usable.literal || tolerance_.usable.rtol > 0) {
      const Numbers actual(actual_tensor_);
      const Numbers expected(output_.values);
      Excuse([&](int64_t i) {
        return Size(actual[i] - expected[i]) <= Bound(tolerance_.usable, expected[i]);
      });
    }
    // Counts, ranks and comparisons that follow from rounded numbers.
    const int last = rounds_ ? Opinions::kNudged + Opinions::kNudges : Opinions::kNudged;
    for (int kind = 0; kind < last && !pending_.empty(); ++kind) {
      if (kind == Opinions::kMagnitudes || kind == Opinions::kRepoisoned) continue;
      const at::Tensor opinion = Opinion(kind);
      if (!opinion.defined()) continue;
      if (opinion.scalar_type() == dtype_) {
        Excuse([&](int64_t i) { return !differs(opinion, i); });
      } else if (kind == Opinions::kUnrounded) {
        ExcuseConversions(Numbers(opinion));
      }
    }
  }

  // A float outside an integer dtype has no defined conversion. One that was computed may fall on
  // either side of a whole number.
  void ExcuseConversions(const Numbers& unrounded) {
    const Limits limits = LimitsOf(dtype_);
    const Numbers actual(actual_tensor_);
    Excuse([&](int64_t i) {
      const double x = unrounded[i].real();
      if (!(x > limits.lowest - 1 && x < limits.highest + 1)) return true;
      const double slack = rounds_ ? 1e-5 * std::max(std::abs(x), 1.0) : 0;
      return actual[i].real() >= std::trunc(x - slack) && actual[i].real() <= std::trunc(x + slack);
    });
  }

  // The largest distance from float64, in usable bounds that do not shrink with the scale.
  double ErrorInBounds(const Numbers& values, const Numbers& wide) const {
    double worst = 0;
    for (int64_t i = 0; i < actual_tensor_.numel(); ++i) {
      if (IsFinite(values[i]) && IsFinite(wide[i])) {
        worst = std::max(worst, Size(values[i] - wide[i]) / FullBound(wide[i]));
      }
    }
    return worst;
  }
  double FullBound(Number x) const {
    return tolerance_.usable.atol + tolerance_.usable.rtol * Size(x);
  }

  void WarnIfFarAboveCpu() {
    const double noise = kNotableUlps * LimitsOf(precision_dtype_).epsilon * scale_;
    if (!rounds_ || verdict_.precision.max_error <= noise || !verdict_.precision.warning.empty())
      return;
    const Numbers wide(Opinion(Opinions::kWide));
    const Numbers& truth = wide ? wide : expected_;
    if (ErrorInBounds(actual_, truth) > kNotableTimesCpu * ErrorInBounds(expected_, truth)) {
      verdict_.precision.warning =
          Cat(output_.name, " is far less exact than CPU's; is it computed in a narrower dtype?");
    }
  }

  void ExcuseLikeCpusOwnError() {
    const Numbers wide(Opinion(Opinions::kWide));
    if (!wide) return;
    const double bounds = kOwnErrorFactor * std::min(ErrorInBounds(expected_, wide), 1.0);
    Excuse([&](int64_t i) {
      return IsFinite(wide[i]) && Size(actual_[i] - wide[i]) <= bounds * FullBound(wide[i]);
    });
  }

  void ExcuseWithin(const std::function<double(int64_t)>& allowance) {
    const Numbers wide(Opinion(Opinions::kWide));
    const Numbers& truth = wide ? wide : expected_;
    Excuse([&](int64_t i) {
      const double most = allowance(i) + Bound(tolerance_.golden, truth[i]);
      return std::isfinite(most) && Size(actual_[i] - truth[i]) <= most;
    });
  }

  void ExcuseAccumulator() {
    const Numbers terms(Opinion(Opinions::kMagnitudes));
    const double epsilon =
        std::min(LimitsOf(precision_dtype_).epsilon, LimitsOf(Dtype::Float).epsilon);
    if (terms)
      ExcuseWithin([&](int64_t i) { return kAccumulatorEpsilons * epsilon * Size(terms[i]); });
  }

  // How many times wider than `usual` the input is, where the operator divides that out again.
  double ExcessSpread(double usual) const {
    const bool is_statistic = trial_.expect != Trial::kGradients && output_.returned != 0;
    if (!rules_.Names(Rule::kInputScaled, "scale_free") || is_statistic ||
        NormalisesToConstants(trial_.call)) {
      return 1;
    }
    const auto [low, high] = FiniteRange(trial_.call.operands[0].values);
    return std::max(1.0, (high - low) / usual);
  }

  void ExcuseInputRounding() {
    constexpr double kLargestUpstream = 2;
    const bool gradient = trial_.expect == Trial::kGradients;
    const double rounding = kInputEpsilons * LimitsOf(precision_dtype_).epsilon;
    if (!gradient && rules_.Names(Rule::kInputScaled, "gradients")) return;
    if (gradient && output_.operand == 0 && NormalisesToConstants(trial_.call)) {
      return Excuse([&](int64_t i) { return IsFinite(actual_[i]); });
    }
    if (rules_.Names(Rule::kInputScaled, "inverse")) {
      const Numbers input(trial_.call.operands[0].values);
      return ExcuseWithin([&](int64_t i) { return rounding * kLargestUpstream / Size(input[i]); });
    }
    // The input's gradient shrinks with any spread beyond -1..1, and a sample's is up to -10..10.
    const bool shrinks = gradient && output_.operand == 0;
    const double excess = ExcessSpread(shrinks ? 2 : 20);
    double largest = gradient ? kLargestUpstream : 0.0;
    for (const int operand : trial_.call.DataOperands()) {
      const auto [low, high] = FiniteRange(trial_.call.operands[operand].values);
      largest = std::max(largest, std::max(-low, high) / (operand == 0 ? excess : 1));
    }
    if (shrinks) largest /= excess;
    largest = rules_.Names(Rule::kInputScaled, "unit") ? 1 : std::max(largest, scale_);
    ExcuseWithin([&](int64_t) { return rounding * largest; });
  }

  // Anything between the results for inputs an ULP away: the problem is no better defined.
  void ExcuseNudges() {
    std::vector<Numbers> nudged;
    for (int n = 0; n < Opinions::kNudges && !pending_.empty(); ++n) {
      Numbers numbers = Rounded(Opinions::kNudged + n);
      if (!numbers) continue;
      ExcuseCloseTo(numbers, tolerance_.usable);
      nudged.push_back(std::move(numbers));
    }
    Excuse([&](int64_t i) {
      if (nudged.empty() || !IsFinite(actual_[i])) return false;
      const auto within = [&](auto part) {
        const auto [low, high] = std::ranges::minmax_element(
            nudged, {}, [&](const Numbers& numbers) { return part(numbers[i]); });
        const double slack = Bound(tolerance_.usable, actual_[i]);
        return part(actual_[i]) >= part((*low)[i]) - slack &&
               part(actual_[i]) <= part((*high)[i]) + slack;
      };
      return within([](Number x) { return x.real(); }) && within([](Number x) { return x.imag(); });
    });
  }

  // CPU's error on one input may be small by luck. Where a formula cancels, its results for inputs
  // an ULP apart scatter far more than float64's do, and the excess is rounding.
  void ExcuseCpusScatter() {
    const Numbers wide(Opinion(Opinions::kWide));
    const Numbers& truth = wide ? wide : expected_;
    std::vector<double> scatter(actual_tensor_.numel());
    std::vector<double> conditioning(actual_tensor_.numel());
    const auto gather = [&](const Numbers& run, const Numbers& from,
                            std::vector<double>& furthest) {
      for (int64_t i = 0; run && i < actual_tensor_.numel(); ++i) {
        if (IsFinite(run[i]) && IsFinite(from[i]))
          furthest[i] = std::max(furthest[i], Size(run[i] - from[i]));
      }
    };
    for (int n = 0; n < Opinions::kNudges; ++n) {
      const Numbers jittered(Opinion(Opinions::kJittered + n));
      gather(jittered, expected_, scatter);
      // At the edge of overflow, CPU's own steps fall on either side.
      if (jittered)
        Excuse([&](int64_t i) { return !IsFinite(jittered[i]) && jittered[i] == actual_[i]; });
      // Without a wider dtype the two cannot be told apart; then only a jump counts as
      // conditioning.
      if (wide) gather(Numbers(Opinion(Opinions::kNudged + n)), wide, conditioning);
    }
    double shared = 0;  // In bounds. Elements of one result are computed alike.
    for (int64_t i = 0; i < actual_tensor_.numel(); ++i) {
      if (!wide && scatter[i] > std::max(FullBound(truth[i]), 0.01 * scale_))
        conditioning[i] = scatter[i];
      scatter[i] = std::max(scatter[i] - conditioning[i], 0.0);
      if (!trial_.call.op->pointwise && scatter[i] > 0)
        shared = std::max(shared, scatter[i] / FullBound(truth[i]));
    }
    ExcuseWithin([&](int64_t i) {
      return kOwnErrorFactor * std::max(scatter[i], std::min(shared, 1.0) * FullBound(truth[i]));
    });
  }

  void ExcuseFlushedSubnormals() {
    const size_t before = pending_.size();
    const double smallest = LimitsOf(dtype_).smallest_normal;
    Excuse([&](int64_t i) {
      return actual_[i] == 0.0 && expected_[i] != 0.0 && Size(expected_[i]) < smallest;
    });
    if (!pending_.empty()) ExcuseCloseTo(Rounded(Opinions::kFlushed), tolerance_.golden);
    if (pending_.size() < before)
      verdict_.precision.warning = "subnormal numbers are flushed to zero";
  }

  bool RoutesGradients() const {
    return trial_.expect == Trial::kGradients && rules_.Has(Rule::kOrders) && output_.operand == 0;
  }

  // Which of several equal inputs gets a gradient is the backend's choice. Their total is not.
  void ExcuseTiedGradients() {
    if (!RoutesGradients()) return;
    struct Tie {
      int64_t members = 0;
      Number surplus;
      double magnitude = 0;
    };
    const Numbers input(trial_.call.operands[0].values);
    std::map<double, Tie> ties;
    for (int64_t i = 0; i < actual_tensor_.numel(); ++i) {
      if (IsNan(input[i])) continue;
      Tie& tie = ties[input[i].real()];
      ++tie.members;
      tie.surplus += actual_[i] - expected_[i];
      tie.magnitude += Size(actual_[i]) + Size(expected_[i]);
    }
    const double rounding = 2 * LimitsOf(precision_dtype_).epsilon;
    Excuse([&](int64_t i) {
      if (IsNan(input[i])) return false;
      const Tie& tie = ties[input[i].real()];
      return tie.members > 1 && std::isfinite(tie.magnitude) &&
             Size(tie.surplus) <= rounding * tie.magnitude + Bound(tolerance_.golden, 0);
    });
  }

  void ExcuseWhereCpuContradictsItself() {
    const at::Tensor again = Opinion(Opinions::kRepoisoned);
    if (!again.defined() || again.scalar_type() != dtype_) return;
    const size_t width = again.itemsize();
    Excuse([&](int64_t i) {
      return std::memcmp(static_cast<const char*>(again.const_data_ptr()) + i * width,
                         static_cast<const char*>(output_.values.const_data_ptr()) + i * width,
                         width) != 0;
    });
  }

  Finding Report() const {
    const auto excess = [&](int64_t i) -> double {
      if (!inexact_) return 0;
      const double ratio = Size(actual_[i] - expected_[i]) / Bound(tolerance_.usable, expected_[i]);
      return std::isnan(ratio) ? kInfinity : ratio;
    };
    const int64_t worst = *std::ranges::max_element(pending_, {}, excess);
    const Finding::Element element = {IndexText(actual_tensor_.sizes(), worst),
                                      ElementText(output_.values, worst),
                                      ElementText(actual_tensor_, worst),
                                      tolerance_.usable.rtol,
                                      Atol(tolerance_.usable),
                                      tolerance_.category,
                                      std::ssize(pending_),
                                      actual_tensor_.numel()};
    return {.symptom = "wrong_value",
            .message = Cat(output_.name, ": ", element.mismatched, " of ", element.elements,
                           " elements are wrong; at ", element.index, " expected ",
                           element.expected, ", got ", element.actual),
            .worst = element};
  }

  const Trial& trial_;
  const Rules& rules_;
  const Output& output_;
  const at::Tensor& actual_tensor_;
  const size_t number_;
  Opinions& opinions_;
  const Dtype dtype_;
  const bool inexact_;
  // The operator does arithmetic; it does not only move, pick or compare.
  const bool rounds_;
  const Dtype precision_dtype_;
  const Tolerance tolerance_;
  // Below the normal range it is absolute, whatever the scale.
  const double spacing_;
  const Numbers actual_;
  const Numbers expected_;
  // The largest finite magnitude in the reference.
  double scale_ = 0;
  std::vector<int64_t> pending_;
  ValueVerdict verdict_;
};

}  // namespace

void Precision::Merge(const Precision& other) {
  max_error = std::max(max_error, other.max_error);
  max_ulps = std::max(max_ulps, other.max_ulps);
  if (other.cosine) cosine = std::min(cosine.value_or(1), *other.cosine);
  missed_golden |= other.missed_golden;
  if (warning.empty()) warning = other.warning;
}

ValueVerdict JudgeValues(const Trial& trial, const Output& expected, const at::Tensor& actual,
                         size_t output, Opinions& opinions, const Settings& settings) {
  if (!SameBits(expected.values, actual)) {
    return Comparison(trial, expected, actual, output, opinions, settings).Judge();
  }
  if (!IsInexact(actual.scalar_type()) || actual.numel() == 0) return {};
  return {.precision = {.max_error = 0, .max_ulps = 0, .cosine = 1}};
}

}  // namespace torchcts
