// Values that are hard in some way.
#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/vary/fill.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {
namespace {

constexpr size_t kMostCrossedOperands = 3;

// Whether every tensor can be swapped for a vector of any one length.
bool IsShapeFree(const Call& call) {
  const size_t inputs = std::ranges::count_if(
      call.operands, [&](const Operand& o) { return !call.ParamOf(o).is_out; });
  return call.op->pointwise && inputs > 0 && FreeOperands(call).size() == inputs &&
         (call.op->foreach || inputs <= kMostCrossedOperands);
}

// Every combination of the values, one for each tensor argument. `values` makes a vector.
bool CrossProduct(Call& call, const std::function<at::Tensor(const Operand&)>& values) {
  const std::vector<int> operands = FreeOperands(call);
  std::vector<std::pair<int, int64_t>> counts;  // By parameter.
  int64_t total = 1;
  for (const int i : operands) {
    if (!counts.empty() && counts.back().first == call.operands[i].param) continue;
    counts.emplace_back(call.operands[i].param, total);
    total *= values(call.operands[i]).numel();
  }
  for (const int i : operands) {
    Operand& operand = call.operands[i];
    const at::Tensor own = values(operand);
    const int64_t run =
        std::ranges::find(counts, operand.param, &std::pair<int, int64_t>::first)->second;
    operand.Set(Repeated(Packed(own.view({-1, 1}).expand({-1, run})).view({-1}), total));
  }
  return true;
}

at::Tensor WithSpecials(const std::vector<double>& specials, const Operand& operand) {
  const Dtype dtype = operand.values.scalar_type();
  std::vector<double> values = {1, 0.5, -1, 2, -2.5, 0};
  if (!IsInexact(dtype)) return Cast(TensorOf({0, 1, 2}), dtype);
  values.insert(values.end(), specials.begin(), specials.end());
  return TensorOf(values).to(dtype);
}

using Spot = std::function<at::Tensor(const at::Tensor&)>;

void ListSpecials(const Call& call, const std::vector<double>& specials, bool ignore_nans,
                  Changes& changes) {
  const Rules& rules = call.op->rules;
  if (call.op->seeded && !rules.Has(Rule::kUndefined)) return;
  std::vector<int> operands = FreeInexactOperands(call);
  std::erase_if(operands, [&](int i) {
    if (rules.Names(Rule::kFiniteOnly, "or_infinite")) return !ignore_nans;
    return rules.Has(Rule::kFiniteOnly) &&
           (rules.Words(Rule::kFiniteOnly).empty() ||
            rules.Names(Rule::kFiniteOnly, call.ParamOf(call.operands[i]).name));
  });
  if (operands.empty()) return;
  const auto offer = [&](const std::string& name, const std::string& condition,
                         const auto& change) {
    changes.push_back({name, condition, [=](Trial& trial, Rng& rng) {
                         trial.ignore_nans = ignore_nans;
                         return change(trial.call, rng);
                       }});
  };
  if (IsShapeFree(call)) {
    return offer(ignore_nans ? "infinities" : "specials", "specials", [=](Call& changed, Rng&) {
      return CrossProduct(changed,
                          [&](const Operand& operand) { return WithSpecials(specials, operand); });
    });
  }
  static const std::pair<const char*, Spot> kSpots[] = {
      {"first", [](const at::Tensor& all) { return all.view({-1})[0]; }},
      {"middle", [](const at::Tensor& all) { return all.view({-1})[all.numel() / 2]; }},
      {"last", [](const at::Tensor& all) { return all.view({-1})[-1]; }},
      {"row",
       [](const at::Tensor& all) {
         return all.dim() == 0 ? all : all.view({-1, all.size(-1)})[0];
       }},
      {"column", [](const at::Tensor& all) {
         return all.dim() == 0 ? all : all.view({all.size(0), -1}).select(1, -1);
       }}};
  for (size_t n = 0; n < std::min(operands.size(), kMostCrossedOperands); ++n) {
    const int i = operands[n];
    if (call.operands[i].values.numel() == 0) continue;
    for (const double special : ignore_nans ? specials : std::vector{specials[0]}) {
      for (const auto& spot : kSpots) {
        offer(Cat(call.OperandName(i), ':', spot.first, '=', special), Cat(n, special),
              [=, &spot](Call& changed, Rng&) {
                const at::Tensor values = Packed(changed.operands[i].values);
                spot.second(values).fill_(special);
                changed.operands[i].Set(values);
                return true;
              });
      }
    }
  }
  offer(ignore_nans ? "sprinkled_infinities" : "sprinkled", "", [=](Call& changed, Rng& rng) {
    for (const int i : operands) {
      const at::Tensor values = Packed(changed.operands[i].values);
      for (int64_t n = 0; n < std::min<int64_t>((values.numel() + 19) / 20, 64); ++n) {
        values.view({-1})[rng.Below(values.numel())].fill_(rng.Pick(specials));
      }
      changed.operands[i].Set(values);
    }
    return true;
  });
}

void ListNans(const Call& call, const Surroundings&, Changes& changes) {
  ListSpecials(call, {kNan, kInfinity, -kInfinity}, false, changes);
}

void ListInfinities(const Call& call, const Surroundings&, Changes& changes) {
  ListSpecials(call, {kInfinity, -kInfinity}, true, changes);
}

void ListSignedZeros(const Call& call, const Surroundings& around, Changes& changes) {
  if (!c10::isFloatingType(around.dtype) || FreeInexactOperands(call).empty()) return;
  const bool strict =
      call.op->rules.Has(Rule::kSignedZeros) && call.Value("rounding_mode").isNone();
  if (IsShapeFree(call)) {
    changes.push_back({"zeros", "zeros", [=](Trial& trial, Rng&) {
                         trial.signed_zeros = strict;
                         return CrossProduct(trial.call, [](const Operand& operand) {
                           return WithSpecials({-0.0, -0.25}, operand);
                         });
                       }});
  } else if (strict || call.op->rules.Has(Rule::kOrders)) {
    changes.push_back({"zeros", "zeros", [=](Trial& trial, Rng& rng) {
                         trial.signed_zeros = strict;
                         for (const int i : FreeInexactOperands(trial.call)) {
                           Operand& operand = trial.call.operands[i];
                           operand.Set(RandomChoices(
                               operand.values.sizes(),
                               TensorOf({0.0, -0.0, -0.0, 1, -1}).to(operand.values.scalar_type()),
                               rng));
                         }
                         return true;
                       }});
  }
}

// The values whose top 16 bits, sign apart, start with `band`. Each band is judged at its own
// scale.
at::Tensor Band(Dtype dtype, int64_t band, int64_t bands, bool with_specials, Rng& rng) {
  const int64_t width = 32768 / bands;
  const at::Tensor bits = at::arange(band * width, (band + 1) * width, at::kShort);
  at::Tensor values =
      bits.view(dtype == Dtype::Half ? Dtype::Half : Dtype::BFloat16).to(at::kDouble);
  if (c10::elementSize(dtype) > 2) {  // A sweep by exponent, with mantissas in between.
    values = values.slice(0, 0, width, 4);
    values = values * RandomTensor(values.sizes(), at::kDouble, 1 - 0x1p-8, 1, rng);
  }
  if (!with_specials) values = values.masked_select(values.isfinite());
  return (values.view({1, -1}) * TensorOf({1, -1}).view({2, 1})).to(dtype);
}

void ListSweeps(const Call& call, const Surroundings& around, Changes& changes) {
  const std::vector<int> operands = FreeOperands(call);
  const auto is_first = [&](int i) {
    return call.operands[i].param == call.operands[operands[0]].param;
  };
  if (!c10::isFloatingType(around.dtype) || !IsShapeFree(call) ||
      !std::ranges::all_of(operands, is_first) || call.op->seeded || IsCostly(call, operands[0]) ||
      call.operands[operands[0]].values.scalar_type() != around.dtype) {
    return;
  }
  const int64_t bands = around.dtype == Dtype::Half ? 32 : 64;
  const bool with_specials = around.settings.Claims("ieee754");
  for (int64_t band = 0; band < bands; ++band) {
    const std::string name = Cat("band", band);
    changes.push_back({name, band == bands / 2 - 1 ? "sweep" : "",
                       [=, dtype = around.dtype](Trial& trial, Rng& rng) {
                         for (const int i : operands)
                           trial.call.operands[i].Set(Band(dtype, band, bands, with_specials, rng));
                         return true;
                       },
                       name, !call.op->has_out || band % 8 == 7});
  }
}

// In int64, whose bits uint64 shares.
at::Tensor IntegerEdges(Dtype dtype, bool divides, bool small, bool costly) {
  const int bits = 8 * static_cast<int>(c10::elementSize(dtype));
  const bool is_signed = LimitsOf(dtype).lowest < 0;
  std::vector<int64_t> values = {1, 2, 3, 6, 7, 100, 127};
  if (!small && costly) {  // Only what is small, or negative until it is cut to 32 bits.
    values.push_back(bits == 64 && is_signed  ? 3 - (int64_t{1} << 32)
                     : bits > 8 || !is_signed ? 200
                                              : 5);
    return TensorOf({values.begin(), values.end()}).to(at::kLong).to(dtype);
  }
  if (!small) {
    for (const int power : {7, 8, 15, 16, 24, 31, 32, 53}) {
      if (power < bits - is_signed) values.push_back((int64_t{1} << power) + 1);
    }
    values.push_back(static_cast<int64_t>(~uint64_t{0} >> (64 - bits + is_signed)));
  }
  for (size_t i = 0, count = values.size(); i < count && is_signed; ++i)
    values.push_back(-values[i]);
  // Neither x / 0 nor the lowest number / -1 has an answer.
  if (!divides) values.push_back(0);
  if (!divides && is_signed && !small)
    values.push_back(-static_cast<int64_t>(~uint64_t{0} >> (65 - bits)) - 1);
  const at::Tensor edges = at::empty({std::ssize(values)}, at::kLong);
  std::ranges::copy(values, edges.mutable_data_ptr<int64_t>());
  return edges.to(dtype);
}

void ListLimits(const Call& call, const Surroundings& around, Changes& changes) {
  const Dtype dtype = around.dtype;
  std::vector<int> operands = FreeOperands(call);
  std::erase_if(operands, [&](int i) { return call.operands[i].values.scalar_type() != dtype; });
  const bool divides = call.op->rules.Has(Rule::kDivides);
  if (operands.empty() || dtype == Dtype::Bool || (IsInexact(dtype) && !divides)) return;
  for (const bool small : {true, false}) {
    if (!small && IsInexact(dtype)) continue;
    const char* name = small ? "signs" : "limits";
    changes.push_back(
        {name, name, [=](Trial& trial, Rng& rng) {
           const auto edges = [&](const Operand& operand) {
             const bool costly =
                 trial.call.op->rules.Names(Rule::kMaxValue, trial.call.ParamOf(operand).name);
             return IntegerEdges(IsInexact(dtype) ? Dtype::Long : dtype, divides, small, costly)
                 .to(dtype);
           };
           if (IsShapeFree(trial.call)) {
             return CrossProduct(trial.call, [&](const Operand& operand) {
               return operand.values.scalar_type() == dtype
                          ? edges(operand)
                          : Cast(TensorOf({0, 1}), operand.values.scalar_type());
             });
           }
           for (const int i : operands)
             trial.call.operands[i].Set(RandomChoices(trial.call.operands[i].values.sizes(),
                                                      edges(trial.call.operands[i]), rng));
           return true;
         }});
  }
}

void ListRanges(const Call& call, const Surroundings& around, Changes& changes) {
  std::vector<int> operands = call.DataOperands();
  std::erase_if(operands, [&](int i) {
    return !IsInexact(call.operands[i].values.scalar_type()) || IsCostly(call, i);
  });
  if (operands.empty() || call.operands[operands[0]].values.numel() == 0 || call.op->seeded ||
      call.op->returns_view) {
    return;
  }
  // A matrix keeps its conditioning, and a sequence its order, only when it is scaled.
  const bool structured = call.op->rules.Has(Rule::kFill) || call.op->rules.Has(Rule::kMaxExtent);
  struct Range {
    const char* name;
    double factor, shift;
  };
  const bool narrow = LimitsOf(around.dtype).epsilon > 1e-4;
  // Large logits, a large mean with a tiny variance, and what a narrower dtype would not hold.
  const Range ranges[] = {{"large", 30, 0},
                          {"zeros", 0, 0},
                          {"past_float16", 1e5, 0},
                          {"tiny", narrow ? 1e-2 : 1e-6, 0},
                          {"shifted", narrow ? 0.5 : 0.1, narrow ? 64.0 : 4096.0},
                          {"shifted_down", 1, -200},
                          {"past_float32", 1e50, 0},
                          {"below_float32", 1e-50, 0}};
  for (const Range& range : ranges) {
    const Limits limits = LimitsOf(around.dtype);
    if (range.factor * 10 > limits.highest ||
        (range.factor > 0 && range.factor < limits.smallest_normal) ||
        (structured &&
         (range.shift != 0 ||
          (range.factor == 0 && std::ranges::count(FreeOperands(call), operands[0]) == 0)))) {
      continue;
    }
    changes.push_back({range.name, range.shift > 0 || range.factor == 30 ? range.name : "",
                       [=](Trial& trial, Rng&) {
                         Operand& operand = trial.call.operands[operands[0]];
                         const at::Tensor values =
                             (Widened(operand.values) * range.factor + range.shift)
                                 .to(operand.values.scalar_type());
                         operand.Set(values);
                         return Widened(values).isfinite().all().item<bool>();
                       }});
  }
}

// Runs `paint` on the call as it is, and with each axis in turn grown.
void OfferGrown(const std::string& name, const Axes& axes, int64_t extent, bool as_is,
                const std::function<bool(Call&, Rng&)>& paint, Changes& changes) {
  if (as_is)
    changes.push_back({name, name, [=](Trial& trial, Rng& rng) { return paint(trial.call, rng); }});
  for (size_t group = 0; group < axes.size(); ++group) {
    if (axes[group].square) continue;
    changes.push_back({Cat(name, ',', axes[group].name, '=', extent), as_is ? "" : name,
                       [=, &axes](Trial& trial, Rng& rng) {
                         return Grow(trial.call, axes, group, extent, rng) &&
                                paint(trial.call, rng);
                       }});
  }
}

bool Choose(Call& call, const std::vector<double>& choices, Rng& rng) {
  for (const int i : FreeOperands(call)) {
    Operand& operand = call.operands[i];
    operand.Set(RandomChoices(operand.values.sizes(),
                              Cast(TensorOf(choices), operand.values.scalar_type()), rng));
  }
  return true;
}

bool CanTie(const Call& call, Dtype) {
  return !FreeOperands(call).empty() && (call.op->rules.Has(Rule::kOrders) ||
                                         (call.op->pointwise && FreeOperands(call).size() > 1));
}

void ListTies(const Call& call, const Surroundings& around, Changes& changes) {
  if (!CanTie(call, around.dtype)) return;
  const bool orders = call.op->rules.Has(Rule::kOrders);
  const Limits limits = LimitsOf(around.dtype);
  const double top =
      IsInexact(around.dtype) && around.settings.Claims("ieee754") ? kInfinity : limits.highest;
  const double bottom = std::isinf(top) ? -top : limits.lowest;
  const std::pair<const char*, std::vector<double>> sets[] = {
      {"few_values", {1, 2, 3}},
      {"all_equal", {2}},
      {"all_lowest", {bottom}},
      {"all_highest", {top}},
      {"extremes", {bottom, limits.lowest, 1, limits.highest, top}}};
  for (const auto& set : sets) {
    const bool extreme = set.second[0] != 1 && set.second[0] != 2;
    if (extreme && (!orders || call.op->rules.Has(Rule::kFiniteOnly) ||
                    !call.op->rules.Names(Rule::kCategory, "exact")))
      continue;
    static const Axes kNone;
    OfferGrown(
        set.first, orders && !extreme ? around.axes : kNone, 300, true,
        [values = set.second](Call& changed, Rng& rng) { return Choose(changed, values, rng); },
        changes);
  }
}

bool Accumulates(const Call& call, Dtype dtype) {
  const Rules& rules = call.op->rules;
  return IsInexact(dtype) && LimitsOf(dtype).epsilon > 1e-4 && !FreeInexactOperands(call).empty() &&
         !rules.Has(Rule::kMaxExtent) &&
         (rules.Has(Rule::kSumLike) || rules.Names(Rule::kCategory, "reduction") ||
          rules.Names(Rule::kCategory, "norm"));
}

// The first half of each long axis is large, and the second its negative. Other operands are ones.
bool Cancel(Call& call, Rng& rng) {
  Choose(call, {1}, rng);
  for (const int i : FreeInexactOperands(call)) {
    const at::Tensor& values = call.operands[i].values;
    const c10::IntArrayRef sizes = values.sizes();
    const auto* longest = std::ranges::max_element(sizes);
    if (values.dim() == 0 || *longest < 1024) continue;
    const int64_t axis = longest - sizes.begin();
    values.narrow(axis, 0, *longest / 2 - 1).fill_(512);
    values.narrow(axis, *longest / 2, *longest / 2 - 1).fill_(-512);
    return true;
  }
  return false;
}

void ListAccumulations(const Call& call, const Surroundings& around, Changes& changes) {
  if (!Accumulates(call, around.dtype)) return;
  OfferGrown(
      "ones", around.axes, 6000, false,
      [](Call& changed, Rng& rng) { return Choose(changed, {1}, rng); }, changes);
  if (call.op->rules.Has(Rule::kSumLike))
    OfferGrown("cancelling", around.axes, 2048, false, Cancel, changes);
}

bool HasIndices(const Call& call, Dtype) {
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    if (IndexBound(call, i) > 0) return true;
  }
  return false;
}

void ListDuplicates(const Call& call, const Surroundings& around, Changes& changes) {
  if (!HasIndices(call, around.dtype)) return;
  for (const int64_t distinct : {1, 2}) {
    // Small whole numbers sum exactly in any order; ones and minus ones multiply so.
    const auto paint = [=](Call& changed, Rng& rng) {
      const c10::IValue reduce = changed.Value("reduce");
      const bool product = reduce.isString() &&
                           (reduce.toStringRef() == "prod" || reduce.toStringRef() == "multiply");
      Choose(changed, product ? std::vector<double>{1, -1} : std::vector<double>{1, 1, 2}, rng);
      for (int i = 0; i < std::ssize(changed.operands); ++i) {
        const auto bound = static_cast<double>(IndexBound(changed, i));
        Operand& index = changed.operands[i];
        if (bound > 0)
          index.Set(RandomTensor(index.values.sizes(), index.values.scalar_type(),
                                 std::max(bound - static_cast<double>(distinct), 0.0), bound - 1,
                                 rng));
      }
      return true;
    };
    OfferGrown(distinct == 1 ? "one_index" : "two_indices", around.axes, 100, true, paint, changes);
  }
}

}  // namespace

const Variation kNans = {.name = "has_nan", .list = ListNans, .crossed = false, .safe = true};
const Variation kInfinities = {
    .name = "has_inf", .list = ListInfinities, .crossed = false, .safe = true};
const Variation kSignedZeros = {
    .name = "signed_zero", .list = ListSignedZeros, .crossed = false, .safe = true};
const Variation kSweeps = {.name = "sweep", .list = ListSweeps, .crossed = false};
const Variation kLimits = {.name = "limits", .list = ListLimits, .safe = true};
const Variation kRanges = {.name = "range", .list = ListRanges, .crossed = false, .safe = true};
const Variation kTies = {.name = "ties", .list = ListTies, .fits = CanTie, .needs_axes = true};
const Variation kAccumulations = {
    .name = "accumulate", .list = ListAccumulations, .fits = Accumulates, .needs_axes = true};
const Variation kDuplicates = {
    .name = "duplicates", .list = ListDuplicates, .fits = HasIndices, .needs_axes = true};

}  // namespace torchcts
