// Other dims, options, scalars, dtypes and aliases.
#include <ATen/TensorOperators.h>

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/vary/fill.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {
namespace {

// Lists a change of one argument, unless it has that value already.
void Offer(const Call& call, int param, const c10::IValue& value, const std::string& condition,
           Changes& changes) {
  const Param& about = call.op->params[param];
  std::string text = DescribeValue(about, value);
  if (call.args[param].operands.empty() && text == DescribeValue(about, call.args[param].value))
    return;
  std::erase(text, ' ');
  changes.push_back({Cat(about.name, '=', text), condition, [=](Trial& trial, Rng&) {
                       trial.call.args[param] = {value};
                       trial.call.DropUnusedOperands();
                       return true;
                     }});
}

void ListDims(const Call& call, const Surroundings&, Changes& changes) {
  if (call.op->rules.Has(Rule::kUnchecked) && !call.op->rules.Names(Rule::kUnchecked, "any_dim"))
    return;
  using Dims = std::vector<int64_t>;
  const int64_t rank = call.operands.empty() ? 0 : call.operands[0].values.dim();
  for (int i = 0; i < std::ssize(call.args) && rank > 0; ++i) {
    const Param& param = call.op->params[i];
    if (!param.IsDim()) continue;
    const size_t first = changes.size();
    for (int64_t dim = -rank; dim < rank; ++dim) {
      Offer(call, i, param.kind == Param::kInt ? c10::IValue(dim) : c10::IValue(Dims{dim}),
            param.name + (dim < 0 ? ":negative" : ":positive"), changes);
    }
    if (param.optional) Offer(call, i, {}, param.name + ":none", changes);
    if (param.kind == Param::kIntList) {
      Offer(call, i, Dims{}, param.name + ":none", changes);
      if (rank > 1) Offer(call, i, Dims{-1, 0}, param.name + ":unsorted", changes);
      // Out of order as written, too, for a kernel that wraps each dim as it comes to it.
      if (rank == 2) Offer(call, i, Dims{1, 0}, param.name + ":descending", changes);
      if (rank > 2) Offer(call, i, Dims{2, 0, -rank + 1}, param.name + ":unsorted", changes);
    }
    for (size_t c = first; c < changes.size(); ++c) changes[c].point += Cat(" of ", rank);
  }
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    const int64_t bound = IndexBound(call, i);
    if (bound == 0 || !call.op->rules.Names(Rule::kIndexes, "wraps")) continue;
    changes.push_back(
        {call.OperandName(i) + ":negative", "negative index", [=](Trial& trial, Rng&) {
           Operand& index = trial.call.operands[i];
           index.Set(index.values.remainder(bound) - bound);
           return true;
         }});
  }
}

void OfferGeometry(const Call& call, int param, Changes& changes) {
  const std::vector<int64_t> values = call.args[param].value.toIntVector();
  // No padding, shift or repeat at all, where a kernel may take a shortcut.
  if (const std::string& name = call.op->params[param].name;
      name == "pad" || name == "padding" || name == "shifts" || name == "repeats") {
    Offer(call, param, std::vector<int64_t>(values.size(), name == "repeats"), "", changes);
  }
  for (size_t i = 0; i < values.size(); ++i) {
    for (const int64_t delta : {1, -1, 3}) {
      std::vector<int64_t> changed = values;
      changed[i] += delta;
      const size_t before = changes.size();
      if (changed[i] >= std::min<int64_t>(values[i], 0))
        Offer(call, param, changed, call.op->params[param].name, changes);
      if (changes.size() > before)
        changes.back().point = Cat(call.op->params[param].name, '.', i, '+', delta);
    }
  }
}

// For an operator that checks nothing: only its real numbers, and only a little. Scales must match
// the sizes.
void ListGentleOptions(const Call& call, Changes& changes) {
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    const c10::IValue& value = call.args[i].value;
    if ((param.kind != Param::kFloat && param.kind != Param::kScalar) || param.is_fixed ||
        param.name.starts_with("scales") || param.name == "dropout" ||
        !(value.isDouble() || value.isInt()))
      continue;
    const double now = value.toScalar().toDouble();
    if (!std::isfinite(now)) continue;
    Offer(call, i, std::abs(now) < 1e-3 ? 0.375 : now * 0.875, param.name, changes);
    changes.back().point = param.name;
  }
}

// A norm's eps is tabled as fixed, since zero or less has no one answer. A positive one has, but
// for a backward kernel, whose saved statistics were made with the given one.
void OfferPositiveEps(const Call& call, Changes& changes) {
  const int eps = call.op->Find("eps");
  if (eps < 0 || !call.op->params[eps].is_fixed || call.op->base.ends_with("_backward")) return;
  Offer(call, eps, 0.375, "eps", changes);
}

void ListOptions(const Call& call, const Surroundings& around, Changes& changes) {
  OfferPositiveEps(call, changes);
  if (call.op->rules.Has(Rule::kUnchecked))
    return IsInexact(around.dtype) ? ListGentleOptions(call, changes) : void();
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    const c10::IValue& value = call.args[i].value;
    if (param.is_fixed || param.IsDim() || param.is_out) continue;
    const auto offer = [&](std::initializer_list<c10::IValue> values) {
      for (const c10::IValue& other : values) {
        const size_t before = changes.size();
        Offer(call, i, other, param.name, changes);
        if (changes.size() > before)
          changes.back().point = Cat(param.name, '#', &other - values.begin());
      }
    };
    const bool set = !value.isNone() || !call.args[i].operands.empty();
    if (param.kind == Param::kBool) {
      offer({true, false});
    } else if (param.kind == Param::kInt && (value.isInt() || !set)) {
      const int64_t now = set ? value.toInt() : 1;
      if (std::abs(now) < 1000) offer({now + 1, now - 1, now + 2});
    } else if (param.kind == Param::kFloat ||
               (param.kind == Param::kScalar && IsInexact(around.dtype))) {
      const double now = set && !value.isComplexDouble() ? value.toScalar().toDouble() : 1;
      offer({0.375, 2.0, now * 1.5 + 0.25, -0.75, 0.0});
    } else if (param.kind == Param::kScalar && around.dtype != Dtype::Bool) {
      offer({int64_t{2}, int64_t{3}, int64_t{0}});
    } else if (param.kind == Param::kIntList && value.isIntList()) {
      OfferGeometry(call, i, changes);
    }
    if (param.optional && set && param.kind <= Param::kFloatList)
      Offer(call, i, {}, param.name + ":none", changes);
  }
}

// The first element, as a 0-dim tensor on the device or, as a view at an offset, on the host.
Change ZeroDim(const Call& call, int operand, const char* where) {
  const std::string name = Cat(call.OperandName(operand), ":0-dim", where);
  return {name, name, [=](Trial& trial, Rng&) {
            Operand& changed = trial.call.operands[operand];
            changed.Set(Packed(changed.values.view({-1})[-1]));
            changed.on_host = *where != '\0';
            if (std::string_view(where).ends_with("offset")) Offset(changed, 3);
            return true;
          }};
}

void ListScalars(const Call& call, const Surroundings& around, Changes& changes) {
  const Rules& rules = call.op->rules;
  // Whole numbers past what float32 holds, and a fraction that float16 does not.
  std::vector<c10::IValue> numbers = {int64_t{3}, int64_t{-2}, true, 2.5, -0.3};
  if (around.settings.Claims(Dtype::ComplexFloat))
    numbers.emplace_back(c10::complex<double>(1.5, -2));
  if (around.dtype == Dtype::Long && !rules.Has(Rule::kMaxValue))
    numbers.emplace_back((int64_t{1} << 53) + 1);
  if (around.dtype == Dtype::Int && !rules.Has(Rule::kMaxValue))
    numbers.emplace_back((int64_t{1} << 24) + 1);
  const std::vector<int> data = call.DataOperands();
  for (int i = 0; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    const bool operand =
        param.kind == Param::kScalar && !param.is_fixed &&
        (param.name == "other" || param.name == "value" || param.name == "fill_value" ||
         param.name == "self" || param.name == "exponent" || param.name == "scalar");
    const bool wrapped = param.kind == Param::kTensor && !param.written && data.size() == 2 &&
                         !call.op->foreach && rules.Has(Rule::kNumberOperands);
    for (size_t n = 0; n < numbers.size() && (operand || wrapped); ++n)
      Offer(call, i, numbers[n], "number", changes);
  }
  if (data.size() < 2 || call.op->foreach || !(call.op->pointwise || rules.Has(Rule::kHostScalars)))
    return;
  for (const int i : data) {
    if (call.IsWritten(i) || call.operands[i].values.numel() == 0) continue;
    changes.push_back(ZeroDim(call, i, ""));
    if (!rules.Names(Rule::kHostScalars, call.ParamOf(call.operands[i]).name)) continue;
    changes.push_back(ZeroDim(call, i, "_cpu"));
    changes.push_back(ZeroDim(call, i, "_cpu_offset"));
  }
}

Change Retyped(const Call& call, int operand, Dtype dtype) {
  return {Cat(call.OperandName(operand), ':', DtypeName(dtype)), "", [=](Trial& trial, Rng& rng) {
            Operand& changed = trial.call.operands[operand];
            const auto [low, high] = FiniteRange(changed.values);
            // Fresh values, so that a float in an integer's place has fractions.
            changed = {RandomTensor(changed.values.sizes(), dtype, std::max(low, -100.0),
                                    std::min(high, 100.0), rng),
                       changed.param};
            return trial.call.ParamOf(changed).is_out || SizeTargets(trial);
          }};
}

// Values that `narrow` does not hold, which show a kernel that converts before it computes.
Change BeyondRange(const Call& call, int operand, Dtype narrow, Dtype wide) {
  const std::string name = Cat(call.OperandName(operand), ':', DtypeName(wide), ",beyond");
  const auto apply = [=](Trial& trial, Rng& rng) {
    Operand& changed = trial.call.operands[operand];
    const double edge = LimitsOf(narrow).highest;
    changed = {RandomTensor(changed.values.sizes(), wide, 1.25 * edge, 3.75 * edge, rng),
               changed.param};
    // Their quotient or product is then in range, and a wrapped integer is the smaller.
    const double size =
        trial.call.op->rules.Has(Rule::kDivides) || !IsInexact(narrow) ? edge : 0.125;
    for (Operand& other : trial.call.operands) {
      if (other.param != changed.param - 1 || other.values.scalar_type() != narrow) continue;
      other.Set(RandomTensor(other.values.sizes(), narrow, size / 2, size, rng));
    }
    return SizeTargets(trial);
  };
  return {name, "", apply, "beyond"};
}

void ListPromotions(const Call& call, const Surroundings& around, Changes& changes) {
  const bool mixes = (call.op->pointwise || call.op->rules.Has(Rule::kPromotes)) &&
                     !call.op->rules.Has(Rule::kUnchecked);
  const std::vector<int> data = FreeOperands(call);
  const int dtype_param = call.op->Find("dtype");
  for (const Dtype dtype : around.settings.claimed_dtypes) {
    if (dtype == around.dtype) continue;
    if (mixes && data.size() > 1) {
      changes.push_back(Retyped(call, data.back(), dtype));
      changes.back().essential = dtype == Dtype::Long || dtype == Dtype::Float ||
                                 dtype == Dtype::Half || dtype == Dtype::Byte;
      changes.back().point = DtypeName(dtype);
      // A 0-dim operand does not promote the others.
      const bool widens = dtype == (IsInexact(around.dtype) ? Dtype::Float : Dtype::Long) &&
                          around.dtype != Dtype::Bool && !c10::isComplexType(around.dtype) &&
                          LimitsOf(around.dtype).highest < LimitsOf(dtype).highest / 4;
      if (widens && call.operands[data.back()].values.dim() > 0 && !IsCostly(call, data.back())) {
        changes.push_back(BeyondRange(call, data.back(), around.dtype, dtype));
      }
    }
    // Only to a dtype that holds every value: what a narrower one does to the inputs is unsaid.
    bool holds = false;
    Catch([&] { holds = c10::promoteTypes(around.dtype, dtype) == dtype; });
    if (!holds || call.operands.empty()) continue;
    if (dtype_param >= 0 && call.op->params[dtype_param].kind == Param::kDtype &&
        !call.op->params[dtype_param].is_fixed) {
      Change& change = changes.emplace_back(Change{Cat("dtype=", DtypeName(dtype)), ""});
      change.apply = [=](Trial& trial, Rng&) {
        trial.call.args[dtype_param].value = dtype;
        return SizeTargets(trial);
      };
    }
    const int last = static_cast<int>(call.operands.size()) - 1;
    if (mixes && call.ParamOf(call.operands[last]).is_out && !call.op->foreach)
      changes.push_back(Retyped(call, last, dtype));
  }
}

// Direction x dtype pair x layouts x non_blocking. Layouts are drawn, with guards on both sides.
void ListCasts(const Call& call, const Surroundings& around, Changes& changes) {
  const int blocking = call.op->Find("non_blocking");
  if (!call.op->rules.Has(Rule::kCasts) || call.op->foreach || call.op->has_out || blocking < 0 ||
      (!call.op->in_place && call.op->Find("device") < 0) || call.operands[0].values.dim() < 2) {
    return;
  }
  constexpr const char* kLayouts[] = {"plain", "offset", "transposed", "stepped"};
  const auto arrange = [](Operand& operand, size_t layout) {
    layout == 2 ? Transpose(operand) : layout == 3 && Step(operand);
    if (layout > 0) Offset(operand, layout == 2 ? 0 : 3);
  };
  for (const char* direction : {"to_device", "to_host", "on_device"}) {
    for (const Dtype dtype : around.settings.claimed_dtypes) {
      for (size_t pair = 0; pair < (call.op->in_place ? 16 : 4); ++pair) {
        const bool non_blocking = (pair + pair / 4) % 2 == 1;
        const auto apply = [=](Trial& trial, Rng& rng) {
          Call& changed = trial.call;
          Operand& source = changed.operands.back();
          const double low = LimitsOf(dtype).lowest < 0 ? -100 : 0;
          source.Set(
              RandomTensor(source.values.sizes(), source.values.scalar_type(), low, 100, rng));
          source.on_host = direction == std::string_view("to_device");
          const bool to_host = direction == std::string_view("to_host");
          arrange(source, pair % 4);
          changed.args[blocking].value = non_blocking;
          if (changed.op->in_place) {
            changed.operands[0].Set(Poison(changed.operands[0].values.sizes(), dtype, 0));
            changed.operands[0].on_host = to_host;
            arrange(changed.operands[0], pair / 4);
          } else {
            changed.args[changed.op->Find("dtype")].value = dtype;
            changed.args[changed.op->Find("device")].value = c10::Device(c10::kCPU);
            changed.to_host = to_host;
          }
          return true;
        };
        changes.push_back({Cat(direction, ':', DtypeName(dtype), ',', kLayouts[pair % 4], "-",
                               kLayouts[pair / 4], non_blocking ? ",non_blocking" : ""),
                           "", apply});
      }
    }
  }
}

// One list passed twice to a foreach operator.
void ListAliasedLists(const Call& call, Changes& changes) {
  for (int i = 1; i < std::ssize(call.args); ++i) {
    const Param& param = call.op->params[i];
    if (param.kind != Param::kTensorList || call.op->params[0].kind != Param::kTensorList) continue;
    const std::string name = Cat(param.name, '=', call.op->params[0].name);
    changes.push_back({name, "", [i](Trial& trial, Rng&) {
                         trial.call.args[i].operands = trial.call.args[0].operands;
                         trial.call.DropUnusedOperands();
                         return true;
                       }});
  }
}

void ListAliases(const Call& call, const Surroundings& around, Changes& changes) {
  if (!call.op->pointwise && call.op->rules.Has(Rule::kUnchecked)) return;
  if (call.op->foreach && call.op->pointwise) return ListAliasedLists(call, changes);
  for (int second = 1; second < std::min<int64_t>(std::ssize(call.operands), 4); ++second) {
    for (int first = 0; first < second; ++first) {
      const at::Tensor& a = call.operands[first].values;
      const at::Tensor& b = call.operands[second].values;
      const bool target = call.ParamOf(call.operands[second]).is_out;
      // Only an elementwise operator may write where it reads.
      const bool overlaps = call.IsWritten(first) || call.IsWritten(second);
      if (a.sizes() != b.sizes() || a.scalar_type() != b.scalar_type() || !call.IsData(first) ||
          !(target || call.IsData(second)) ||
          (overlaps && (!call.op->pointwise || call.op->foreach)) ||
          call.op->rules.Has(Rule::kFill)) {
        continue;
      }
      const std::string name = Cat(call.OperandName(second), '=', call.OperandName(first));
      const auto alias = [=](Trial& trial, Rng&) {
        for (Argument& argument : trial.call.args)
          std::ranges::replace(argument.operands, second, first);
        trial.call.DropUnusedOperands();
        return true;
      };
      changes.push_back({name, name, alias});
      // x == x is how NaN is looked for, so it must not be taken for granted.
      if (target || !call.op->pointwise || !c10::isFloatingType(a.scalar_type()) || a.numel() < 2 ||
          !around.settings.Claims("ieee754") || call.op->rules.Has(Rule::kMaxValue))
        continue;
      changes.push_back({name + ",nan", "", [=](Trial& trial, Rng& rng) {
                           const at::Tensor values = Packed(trial.call.operands[first].values);
                           values.view({-1})[0].fill_(kNan);
                           trial.call.operands[first].Set(values);
                           return alias(trial, rng);
                         }});
    }
  }
}

void ListTargets(const Call& call, const Surroundings&, Changes& changes) {
  if (!call.op->has_out || call.op->foreach || call.op->rules.Names(Rule::kUnchecked, "targets"))
    return;
  constexpr std::pair<const char*, double> kShares[] = {
      {"out:empty", 0}, {"out:too_small", 0.5}, {"out:too_large", 2}};
  for (const auto& share : kShares) {
    changes.push_back({share.first, share.first, [=](Trial& trial, Rng&) {
                         for (Operand& operand : trial.call.operands) {
                           const auto count = static_cast<int64_t>(
                               share.second * static_cast<double>(operand.values.numel()));
                           if (trial.call.ParamOf(operand).is_out)
                             operand.Set(Poison({count}, operand.values.scalar_type(), 0));
                         }
                         return true;
                       }});
  }
}

// A, then B; and A, B, then A. B differs in one thing, which a cache's key may have left out.
void OfferRepeats(const Change& other, Changes& changes) {
  for (const bool back : {false, true}) {
    const auto apply = [back, change = other.apply](Trial& trial, Rng& rng) {
      Trial b = trial;
      if (!change(b, rng) || !SizeTargets(b) || !CpuAccepts(b.call)) return false;
      trial.before = {trial.call};
      (back ? trial.before.emplace_back() : trial.call) = b.call;
      return true;
    };
    const std::string kind = other.name.substr(0, other.name.find_first_of("=:"));
    changes.push_back({Cat(back ? "back_from:" : "then:", other.name), "", apply, Cat(back, kind)});
  }
}

// Two scalars that agree to six decimals. Zeros beside them let the difference show.
void OfferTinyScalars(int param, const std::string& name, Changes& changes) {
  for (const bool zeroed : {false, true}) {
    changes.push_back(
        {Cat("then:", name, "=4e-7", zeroed ? ",zeros" : ""), "", [=](Trial& trial, Rng&) {
           Call& call = trial.call;
           if (zeroed) call.operands[0].Set(Packed(call.operands[0].values).zero_());
           call.args[param].value = 1e-7;
           trial.before = {call};
           call.args[param].value = 4e-7;
           return CpuAccepts(trial.before[0]);
         }});
  }
}

void ListRepeats(const Call& call, const Surroundings& around, Changes& changes) {
  const bool unchecked = call.op->rules.Has(Rule::kUnchecked);
  if (!call.operands.empty() && call.operands[0].values.numel() < (unchecked ? 1 : 2)) return;
  Changes others;
  ListOptions(call, around, others);
  ListDims(call, around, others);
  if (unchecked || call.operands.empty()) {
    for (const Change& other : others) OfferRepeats(other, changes);
    return;
  }
  others.push_back({"strides:other", "", [](Trial& trial, Rng&) {
                      return Transpose(trial.call.operands[0]) || Step(trial.call.operands[0]);
                    }});
  others.push_back({"values:other", "", [](Trial& trial, Rng&) {
                      for (const int i : FreeOperands(trial.call)) {
                        Operand& operand = trial.call.operands[i];
                        operand.Set(Packed(Cast(Widened(operand.values).view({-1}).roll(1),
                                                operand.values.scalar_type()))
                                        .view(operand.values.sizes()));
                      }
                      return true;
                    }});
  for (const Change& other : others) OfferRepeats(other, changes);

  const Dtype earlier = around.dtype == Dtype::Float ? Dtype::Half : Dtype::Float;
  changes.push_back({Cat("after:", DtypeName(earlier)), "",
                     [=, dtype = around.dtype, &settings = around.settings](Trial& trial, Rng&) {
                       Call& before = trial.before.emplace_back(trial.call);
                       for (Operand& operand : before.operands) {
                         if (operand.values.scalar_type() == dtype &&
                             !before.ParamOf(operand).is_index)
                           operand.Set(Cast(operand.values, earlier));
                       }
                       return settings.Claims(earlier) && CpuAccepts(before);
                     }});
  for (int i = 0; i < std::ssize(call.args) && IsInexact(around.dtype) && call.IsData(0); ++i) {
    const Param& param = call.op->params[i];
    const bool scalar = param.kind == Param::kScalar || param.kind == Param::kFloat ||
                        call.args[i].value.isDouble();
    // An exponent or norm this small is all rounding.
    if (scalar && !param.is_fixed && param.name != "p" && param.name != "ord")
      OfferTinyScalars(i, param.name, changes);
  }
}

void ListUnread(const Call& call, const Surroundings& around, Changes& changes) {
  // A model in a floating dtype makes calls on integers too.
  if (!call.op->rules.Has(Rule::kUnread) || !IsInexact(around.dtype) || call.operands.empty() ||
      !IsInexact(call.operands[0].values.scalar_type()))
    return;
  const int factor = call.op->Find(call.op->rules.Word(Rule::kUnread));
  changes.push_back({"self:unread", "unread", [=](Trial& trial, Rng&) {
                       Operand& self = trial.call.operands[0];
                       self.Set(Packed(self.values).fill_(kNan));
                       if (factor >= 0) trial.call.args[factor].value = 0;
                       return true;
                     }});
}

bool HasTargets(const Call& call, Dtype) { return call.op->has_out && !call.op->foreach; }

}  // namespace

const Variation kDims = {.name = "dims", .list = ListDims, .safe = true};
const Variation kOptions = {.name = "options", .list = ListOptions, .safe = true};
const Variation kScalars = {.name = "scalars", .list = ListScalars};
const Variation kPromotions = {.name = "promotion", .list = ListPromotions, .keeps_targets = true};
const Variation kCasts = {
    .name = "cast", .list = ListCasts, .keeps_targets = true, .crossed = false};
const Variation kAliases = {
    .name = "aliasing", .list = ListAliases, .keeps_targets = true, .safe = true};
const Variation kTargets = {.name = "resize",
                            .list = ListTargets,
                            .fits = HasTargets,
                            .keeps_targets = true,
                            .crossed = false,
                            .safe = true};
const Variation kRepeats = {
    .name = "repeat", .list = ListRepeats, .keeps_targets = true, .crossed = false, .safe = true};
const Variation kUnread = {.name = "unread", .list = ListUnread, .keeps_targets = true};

}  // namespace torchcts
