#include "worker/executor/judge/randomness.h"

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/ops/view_as_real.h>

#include <algorithm>
#include <cmath>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

// Each count that is compared is a false alarm with at most this chance, by Hoeffding's
// inequality. A run compares fewer than 10^7 counts, so it has one with a chance below 10^-7.
constexpr double kChancePerCount = 1e-14;
constexpr int64_t kDrawsPerRow = 1 << 15;
constexpr double kQuantiles[] = {0.002, 0.01, 0.03, 0.1, 0.2, 0.35, 0.5};

Finding Wrong(std::string message) { return {"wrong_distribution", std::move(message)}; }

bool SameDraw(const Outcome& a, const Outcome& b) {
  return std::ranges::equal(a.outputs, b.outputs, [](const Output& x, const Output& y) {
    return !x.values.defined() || SameBits(x.values, y.values);
  });
}

// Real numbers, with the rows of a tensor of rank 2 or more kept apart: each may have its own
// parameters. At most four rows count as such.
at::Tensor RowsOf(const at::Tensor& values) {
  const at::Tensor wide = values.is_complex() ? at::view_as_real(Widened(values)) : Widened(values);
  const bool rows = values.dim() > 1 && values.size(0) <= 4 && values.numel() > 0;
  return rows ? wide.flatten(1) : wide.reshape({1, wide.numel()});
}

double Limit(const Call& call, std::string_view end, double otherwise) {
  const std::string word(call.op->rules.Value(Rule::kSupport, end));
  if (word.empty()) return otherwise;
  if (word == "categories") return static_cast<double>(call.operands[0].values.size(-1));
  if (std::isdigit(word.back())) return std::stod(word);
  const c10::IValue value = call.Value(word);
  // An overload may lack the argument: randint has no low, and then starts at 0.
  if (call.op->Find(word) < 0 && end == "low") return 0;
  return value.isScalar() ? value.toScalar().toDouble() : otherwise;
}

std::optional<Finding> JudgeSupport(const Call& call, const at::Tensor& values) {
  const Rules& rules = call.op->rules;
  const at::Tensor numbers = RowsOf(values);
  const double epsilon = LimitsOf(values.scalar_type()).epsilon;
  // The ends are rounded to the dtype, unless it holds them exactly.
  const auto slack = [&](double end) {
    return end == std::round(end) && std::abs(end) <= 256 ? 0 : epsilon * std::abs(end);
  };
  const double low = Limit(call, "low", -kInfinity);
  const double high = Limit(call, "high", kInfinity);
  const bool open = rules.Names(Rule::kSupport, "open") && slack(high) == 0;
  const bool whole = rules.Names(Rule::kSupport, "whole");
  const double least = low - slack(low);
  const double most = high + slack(high);
  for (const double x : c10::ArrayRef(numbers.const_data_ptr<double>(), numbers.numel())) {
    if (x < least || x > most || (open && x == high)) {
      return Wrong(Cat("it drew ", x, ", outside [", low, ", ", high, open ? ")" : "]"));
    }
    if (whole && x != std::round(x))
      return Wrong(Cat("it drew ", x, ", which is not a whole number"));
  }
  const c10::IValue replacement = call.Value("replacement");
  if (rules.Names(Rule::kSupport, "distinct") && !(replacement.isBool() && replacement.toBool()) &&
      values.dim() > 0 && std::get<0>(Widened(values).sort()).diff().eq(0).any().item<bool>()) {
    return Wrong("it drew one value twice, though it draws without replacement");
  }
  return std::nullopt;
}

// Backward trusts the second output to tell what was drawn.
std::optional<Finding> JudgeFactors(const Call& call, const Outcome& outcome) {
  if (!call.op->rules.Names(Rule::kSupport, "factor") || outcome.outputs.size() < 2) {
    return std::nullopt;
  }
  const Output& result = outcome.outputs[0];
  const Output& factors = outcome.outputs[1];
  if (factors.values.sizes() != result.values.sizes()) return std::nullopt;
  const double kept = call.Value("p").isDouble() ? 1 - call.Value("p").toDouble() : 1;
  const Limits limits = LimitsOf(result.values.scalar_type());
  const at::Tensor meant = Widened(call.operands[0].values).mul(Widened(factors.values)).div(kept);
  const at::Tensor agrees =
      Widened(result.values).isclose(meant, 4 * limits.epsilon, limits.smallest_normal, true);
  if (agrees.all().item<bool>()) return std::nullopt;
  return Finding{"wrong_value", Cat(factors.name, " does not tell what was done to the input")};
}

// For each row: its values, and the gaps between pairs of them, near and far, which show a
// stream that repeats itself.
std::vector<std::vector<double>> Series(const std::function<at::Tensor()>& draw) {
  std::vector<std::vector<double>> series;
  do {
    const at::Tensor rows = RowsOf(draw());
    series.resize(3 * rows.size(0));
    const int64_t half = rows.size(1) / 2;
    for (int64_t row = 0; row < rows.size(0); ++row) {
      const double* x = rows[row].const_data_ptr<double>();
      series[3 * row].insert(series[3 * row].end(), x, x + rows.size(1));
      for (int64_t i = 0; i < half; ++i) {
        series[3 * row + 1].push_back(x[2 * i] - x[2 * i + 1]);
        series[3 * row + 2].push_back(x[i] - x[i + half]);
      }
    }
  } while (std::ssize(series[0]) < kDrawsPerRow);
  for (std::vector<double>& values : series) {
    std::ranges::replace_if(values, [](double x) { return std::isnan(x); }, 0);  // Inf - Inf.
    std::ranges::sort(values);
  }
  return series;
}

at::Generator NewGenerator(c10::Device device) {
  if (device.is_cpu()) return at::detail::createCPUGenerator();
  return at::globalContext()
      .getAcceleratorHooksInterface(device.type())
      .getNewGenerator(device.index());
}

// Seeds that any generator takes.
uint64_t SeedOf(const Trial& trial, int number) { return Mix(trial.seed + number) >> 33; }

}  // namespace

std::optional<Finding> JudgeDraw(const Call& call, const Outcome& reference,
                                 const Outcome& actual) {
  for (size_t i = 0; i < actual.outputs.size(); ++i) {
    const at::Tensor& values = actual.outputs[i].values;
    if (!values.defined() || values.numel() == 0 ||
        call.op->rules.Names(Rule::kFreeOutputs, Cat(actual.outputs[i].returned))) {
      continue;
    }
    const auto has_nan = [](const at::Tensor& of) { return RowsOf(of).isnan().any().item<bool>(); };
    // Inf times a dropped element is NaN.
    const auto finite = [&](int input) {
      return call.IsWritten(input) ||
             RowsOf(call.operands[input].values).isfinite().all().item<bool>();
    };
    if (has_nan(values) && !has_nan(reference.outputs[i].values) &&
        std::ranges::all_of(call.DataOperands(), finite)) {
      return Finding{"wrong_value",
                     Cat(actual.outputs[i].name, " holds NaN, or was left unwritten")};
    }
    // The table is for ordinary arguments; it does not bind where CPU itself is outside it.
    if (i == 0 && !JudgeSupport(call, reference.outputs[i].values)) {
      if (std::optional<Finding> finding = JudgeSupport(call, values)) return finding;
    }
  }
  return JudgeFactors(call, reference) ? std::nullopt : JudgeFactors(call, actual);
}

std::optional<Finding> JudgeSeeding(const Trial& trial, const Device& device, const Draw& draw) {
  device.Seed(SeedOf(trial, 0));
  const Outcome first = draw({});
  if (SameDraw(first, draw({}))) return Wrong("two calls in a row drew the same numbers");
  device.Seed(SeedOf(trial, 1));
  if (SameDraw(first, draw({}))) return Wrong("two different seeds drew the same numbers");
  device.Seed(SeedOf(trial, 0));
  if (!SameDraw(first, draw({}))) return Wrong("the same seed drew different numbers");
  return std::nullopt;
}

std::optional<Finding> JudgeGenerator(const Trial& trial, const Device& device, const Draw& draw) {
  at::Generator usual = at::globalContext().defaultGenerator(device.get());
  usual.set_current_seed(SeedOf(trial, 0));
  draw({});
  const at::Tensor state = usual.get_state();
  const Outcome next = draw({});
  usual.set_state(state);
  if (!SameDraw(next, draw({}))) return Wrong("a restored state drew different numbers");
  if (trial.call.op->Find("generator") < 0) return std::nullopt;

  at::Generator own = NewGenerator(device.get());
  own.set_current_seed(SeedOf(trial, 1));
  usual.set_state(state);
  const Outcome first = draw(own);
  if (SameDraw(first, draw(own)))
    return Wrong("two calls with one generator drew the same numbers");
  if (!SameDraw(next, draw({}))) return Wrong("given a generator, it drew from the default one");
  own.set_current_seed(SeedOf(trial, 1));
  if (!SameDraw(first, draw(own)))
    return Wrong("a generator with the same seed drew different numbers");
  return std::nullopt;
}

std::string CompareSamples(const std::vector<double>& landmarks,
                           const std::vector<double>& reference, const std::vector<double>& actual,
                           double epsilon) {
  const auto count = static_cast<double>(reference.size());
  if (landmarks.empty()) return "";
  const auto at = [&](double quantile) {
    return landmarks[static_cast<size_t>(quantile * static_cast<double>(landmarks.size() - 1))];
  };
  for (const double quantile : kQuantiles) {
    for (const bool upper : {false, true}) {
      const double mark = at(upper ? 1 - quantile : quantile);
      if (!std::isfinite(mark)) continue;
      // How many lie beyond the mark, once it is moved outwards by `shift`.
      const auto beyond = [&](const std::vector<double>& sample, double shift) {
        return static_cast<double>(
            upper ? sample.end() - std::ranges::lower_bound(sample, mark + shift)
                  : std::ranges::upper_bound(sample, mark - shift) - sample.begin());
      };
      // A narrow dtype may round a draw either way, and draws it from a grid as coarse.
      const double rounding =
          2 * epsilon * std::max({std::abs(mark), std::abs(at(0.1)), std::abs(at(0.9))}) + 1e-12;
      for (const double shift : {-2 * rounding, 2 * rounding}) {
        const double seen = beyond(actual, shift);
        const double expected = std::clamp(seen, beyond(reference, shift + rounding),
                                           beyond(reference, shift - rounding));
        const double chance = std::sqrt(2 * (seen + expected) * std::log(2 / kChancePerCount));
        if (std::abs(seen - expected) > chance + count * epsilon) {
          return Cat(seen, " of ", count, " are ", upper ? "above " : "below ", "about ", mark,
                     "; on CPU ", expected, " are");
        }
      }
    }
  }
  return "";
}

std::optional<Finding> JudgeDistribution(const Trial& trial, const Device& device,
                                         const Draw& draw) {
  device.Seed(SeedOf(trial, 0));
  const auto actual = Series([&] { return draw({}).outputs[0].values; });
  Trial on_cpu = trial;
  Dtype dtype = Dtype::Undefined;
  const auto draw_on_cpu = [&] {
    on_cpu.seed = Mix(on_cpu.seed + 1);
    const at::Tensor values = Execute(on_cpu, {}).outputs.at(0).values;
    dtype = values.scalar_type();
    return values;
  };
  const auto landmarks = Series(draw_on_cpu);
  const auto reference = Series(draw_on_cpu);
  constexpr const char* kSeriesNames[] = {"values", "gaps between neighbours",
                                          "gaps between the halves"};
  for (size_t i = 0; i < actual.size(); ++i) {
    const std::string difference =
        CompareSamples(landmarks[i], reference[i], actual[i], LimitsOf(dtype).epsilon);
    if (!difference.empty())
      return Wrong(Cat("of the ", kSeriesNames[i % 3], " in row ", i / 3, ", ", difference));
  }
  return std::nullopt;
}

}  // namespace torchcts
