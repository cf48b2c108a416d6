// The same values, elsewhere in memory.
#include <algorithm>

#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/vary/fill.h"
#include "worker/executor/vary/ranks.h"
#include "worker/executor/vary/variation.h"

namespace torchcts {
namespace {

using Arrange = std::function<bool(Operand&)>;

// Long lists are varied at their ends.
constexpr int kListedMembers = 2;

bool MustStayPlain(const Call& call, const Operand& operand) {
  const Param& param = call.ParamOf(operand);
  const Rules& rules = call.op->rules;
  if (!param.is_out) return rules.Value(Rule::kUnchecked, "plain") == param.name;
  return rules.Names(Rule::kUnchecked, "targets") ||
         rules.Names(Rule::kWildTargets, DtypeName(operand.values.scalar_type()));
}

std::vector<int> VariedOperands(const Call& call) {
  std::vector<int> operands;
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    if (MustStayPlain(call, call.operands[i])) continue;
    const std::vector<int>& list = call.args[call.operands[i].param].operands;
    if (std::ranges::find(list, i) - list.begin() < kListedMembers || list.back() == i)
      operands.push_back(i);
  }
  return operands;
}

bool Fits(Operand operand, const Arrange& arrange) { return arrange(operand); }

Change OnAll(const std::string& kind, const Arrange& arrange) {
  return {"all:" + kind, "all:" + kind, [=](Trial& trial, Rng&) {
            bool changed = false;
            for (Operand& operand : trial.call.operands) {
              changed |= !MustStayPlain(trial.call, operand) && arrange(operand);
            }
            return changed;
          }};
}

// One argument at a time, and then all.
void OnEach(const Call& call, const std::string& kind, const std::string& condition,
            const Arrange& arrange, Changes& changes) {
  int fitting = 0;
  for (const int i : VariedOperands(call)) {
    if (!Fits(call.operands[i], arrange)) continue;
    ++fitting;
    changes.push_back({Cat(call.OperandName(i), ':', kind),
                       Cat(call.ParamOf(call.operands[i]).name, ':', condition),
                       [=](Trial& trial, Rng&) { return arrange(trial.call.operands[i]); }});
  }
  if (fitting > 1) changes.emplace_back(OnAll(kind, arrange)).condition = "all:" + condition;
}

void ListOffsets(const Call& call, const Surroundings&, Changes& changes) {
  const bool aligned = call.op->rules.Names(Rule::kUnchecked, "as_given");
  for (const int offset : aligned ? std::vector{256} : std::vector{1, 2, 3, 1021}) {
    OnEach(
        call, Cat("offset", offset), "offset",
        [=](Operand& operand) { return Offset(operand, offset); }, changes);
  }
}

// Many faults need two conditions at once.
Change AtOffset(const std::string& kind, const Arrange& arrange) {
  Change change = OnAll(kind + "+offset",
                        [=](Operand& operand) { return arrange(operand) && Offset(operand, 5); });
  change.condition = "";
  return change;
}

void ListStrides(const Call& call, const Surroundings&, Changes& changes) {
  OnEach(call, "transposed", "dense", Transpose, changes);
  OnEach(call, "permuted", "dense", Permute, changes);
  OnEach(call, "stepped", "sparse", Step, changes);
  OnEach(call, "gapped", "sparse", Gap, changes);
  const auto any = [&](const Arrange& arrange) {
    return std::ranges::any_of(call.operands,
                               [&](const Operand& operand) { return Fits(operand, arrange); });
  };
  if (any(Step)) changes.push_back(AtOffset("stepped", Step));
  if (any(Transpose)) changes.push_back(AtOffset("transposed", Transpose));
}

// Equal rows would make a matrix singular, and a sorted sequence is not made of one value.
int64_t ExpandableAxes(const Call& call, int operand) {
  const at::Tensor& values = call.operands[operand].values;
  if (call.IsWritten(operand) || call.ParamOf(call.operands[operand]).is_fixed ||
      call.op->rules.Names(Rule::kUnchecked, "unexpanded"))
    return 0;
  const bool structured =
      call.IsData(operand) && std::ranges::count(FreeOperands(call), operand) == 0;
  return values.numel() == 0 ? 0 : values.dim() - (structured ? 2 : 0);
}

// A size-1 axis, for the operator to broadcast.
Change Broadcast(const Call& call, int operand, int64_t axis) {
  return {
      Cat(call.OperandName(operand), '.', axis, ":broadcast"),
      Cat(call.ParamOf(call.operands[operand]).name, ":broadcast"), [=](Trial& trial, Rng&) {
        trial.call.operands[operand].Set(trial.call.operands[operand].values.narrow(axis, 0, 1));
        return SizeTargets(trial);
      }};
}

void ListExpansions(const Call& call, const Surroundings&, Changes& changes) {
  const bool broadcasts = call.DataOperands().size() > 1 && !call.op->rules.Has(Rule::kUnchecked) &&
                          (call.op->pointwise || call.op->rules.Has(Rule::kBroadcasts)) &&
                          !call.op->foreach;
  for (const int i : VariedOperands(call)) {
    const std::string name = call.OperandName(i);
    const std::string condition = call.ParamOf(call.operands[i]).name + ":expanded";
    const int64_t axes = ExpandableAxes(call, i);
    int long_axes = 0;
    for (int64_t axis = 0; axis < axes; ++axis) {
      if (call.operands[i].values.size(axis) < 2) continue;
      ++long_axes;
      changes.push_back({Cat(name, '.', axis, ":expanded"), condition,
                         [=](Trial& trial, Rng&) { return Expand(trial.call.operands[i], axis); }});
      if (broadcasts) changes.push_back(Broadcast(call, i, axis));
    }
    if (long_axes > 0) {
      changes.push_back({name + ":expanded+offset,others:strided", "", [=](Trial& trial, Rng&) {
                           for (Operand& other : trial.call.operands) {
                             if (!MustStayPlain(trial.call, other)) Step(other);
                           }
                           for (int64_t axis = 0; axis < axes; ++axis) {
                             if (Expand(trial.call.operands[i], axis)) break;
                           }
                           return Offset(trial.call.operands[i], 5);
                         }});
    }
    if (long_axes < 2) continue;
    changes.push_back({name + ":expanded", "", [=](Trial& trial, Rng&) {
                         for (int64_t axis = 0; axis < axes; ++axis)
                           Expand(trial.call.operands[i], axis);
                         return true;
                       }});
  }
}

// Most samples have no tensor of rank 4, so those are given one.
void ListMadeImages(const Call& call, Changes& changes) {
  const auto offer = [&](const char* size, int operand, const Change& layout) {
    const std::string name = Cat(size, ',', layout.name);
    const auto apply = [=, channels = *size == 'r' ? 3 : 131](Trial& trial, Rng& rng) {
      return MakeImages(trial, operand, channels, rng) && layout.apply(trial, rng);
    };
    changes.push_back({name, layout.condition, apply,
                       Cat(name, call.op->pointwise ? 0 : call.operands[operand].values.dim())});
  };
  for (const int i : VariedOperands(call)) {
    const Operand& operand = call.operands[i];
    if (Fits(operand, ChannelsLast) || operand.values.dim() > (call.op->pointwise ? 5 : 3) ||
        !IsResizable(call, operand) || operand.values.numel() < (call.op->pointwise ? 1 : 2)) {
      continue;
    }
    offer("rank=4", i, {call.OperandName(i) + ":channels_last", "", [i](Trial& trial, Rng&) {
                          return ChannelsLast(trial.call.operands[i]);
                        }});
    if (i > 0) continue;
    offer("rank=4", i, OnAll("channels_last", ChannelsLast));
    offer(call.op->pointwise ? "channels=131" : "rank=4", i,
          AtOffset("channels_last", ChannelsLast));
  }
}

void ListChannelsLast(const Call& call, const Surroundings&, Changes& changes) {
  OnEach(call, "channels_last", "channels_last", ChannelsLast, changes);
  if (!changes.empty()) changes.push_back(AtOffset("channels_last", ChannelsLast));
  if (!call.op->layout_dependent && CanRaiseRank(call)) ListMadeImages(call, changes);
}

bool HasImages(const Call& call, Dtype) {
  return std::ranges::any_of(call.operands,
                             [](const Operand& operand) { return Fits(operand, ChannelsLast); });
}

void ListLazyBits(const Call& call, const Surroundings&, Changes& changes) {
  // Users get a neg view only as the imaginary part of a conj view.
  const auto set = [](bool Operand::* bit, bool complex) {
    return [=](Operand& operand) {
      const Dtype dtype = operand.values.scalar_type();
      if (!IsInexact(dtype) || dtype == Dtype::BFloat16 || operand.values.is_complex() != complex)
        return false;
      operand.layout.reset();
      return !std::exchange(operand.*bit, true);
    };
  };
  // PyTorch resolves the bit of one target only, and not of what is written on the side.
  const auto written = std::ranges::count_if(call.op->params, &Param::written);
  if (written > (!call.op->foreach && (call.op->in_place || call.op->has_out) ? 1 : 0)) return;
  OnEach(call, "conj", "conj", set(&Operand::conj, true), changes);
  OnEach(call, "neg", "", set(&Operand::neg, false), changes);
}

void ListHugeStrides(const Call& call, const Surroundings&, Changes& changes) {
  if (call.op->rules.Has(Rule::kCopiesStorage) && !call.op->in_place) return;
  for (const int i : VariedOperands(call)) {
    for (const int bits : {31, 32}) {
      const Arrange stretch = [=](Operand& operand) {
        return Stretch(operand, int64_t{1} << bits);
      };
      const bool holds_values = call.IsData(i) || call.ParamOf(call.operands[i]).is_out;
      if (call.op->layout_dependent || !holds_values || !Fits(call.operands[i], stretch)) continue;
      changes.push_back({Cat(call.OperandName(i), ":stride2^", bits), "",
                         [=](Trial& trial, Rng&) { return stretch(trial.call.operands[i]); }});
    }
  }
}

void ListUpstreams(const Call& call, const Surroundings&, Changes& changes) {
  constexpr std::pair<const char*, Trial::Upstream> kKinds[] = {
      {"upstream:expanded", Trial::kExpanded},
      {"upstream:transposed", Trial::kTransposed},
      {"upstream:stepped", Trial::kStepped},
      {"upstream:offset", Trial::kOffset}};
  for (const auto& kind : kKinds) {
    changes.push_back({kind.first, kind.first, [=](Trial& trial, Rng&) {
                         trial.upstream = kind.second;
                         return true;
                       }});
  }
  // Kernels take other paths when some gradients are not wanted.
  const std::vector<int> inputs = DifferentiableOperands({call});
  for (size_t i = 0; i < inputs.size() && inputs.size() > 1; ++i) {
    changes.push_back(
        {"only:" + call.OperandName(inputs[i]), "", [input = inputs[i]](Trial& trial, Rng&) {
           trial.differentiate = {input};
           return true;
         }});
  }
}

void ListChannelsLastUpstream(const Call& call, const Surroundings&, Changes& changes) {
  if (!HasImages(call, {})) return;
  for (const bool inputs_too : {false, true}) {
    const char* name = inputs_too ? "all+upstream:channels_last" : "upstream:channels_last";
    changes.push_back({name, name, [=](Trial& trial, Rng& rng) {
                         trial.upstream = Trial::kChannelsLast;
                         return !inputs_too || OnAll("", ChannelsLast).apply(trial, rng);
                       }});
  }
}

void ListDrawLayouts(const Call& call, const Surroundings&, Changes& changes) {
  if (call.operands.empty()) return;
  changes.push_back(OnAll("transposed", Transpose));
  changes.push_back(AtOffset("stepped", Step));
}

bool HasTensors(const Call& call, Dtype) { return call.op->has_out || !call.operands.empty(); }

}  // namespace

#define LAYOUT_VARIATION .keeps_targets = true, .crossed = false, .safe = true
const Variation kOffsets = {
    .name = "offset", .list = ListOffsets, .fits = HasTensors, LAYOUT_VARIATION};
const Variation kStrides = {
    .name = "strided", .list = ListStrides, .fits = HasTensors, LAYOUT_VARIATION};
const Variation kExpansions = {.name = "expanded", .list = ListExpansions, LAYOUT_VARIATION};
const Variation kChannelsLast = {
    .name = "channels_last", .list = ListChannelsLast, LAYOUT_VARIATION};
const Variation kChannelsLastUpstream = {
    .name = "upstream_channels_last", .list = ListChannelsLastUpstream, LAYOUT_VARIATION};
const Variation kHugeStrides = {.name = "huge_stride", .list = ListHugeStrides, LAYOUT_VARIATION};
const Variation kDrawLayouts = {.name = "draw_layouts", .list = ListDrawLayouts, LAYOUT_VARIATION};
const Variation kUpstreams = {.name = "upstream", .list = ListUpstreams, LAYOUT_VARIATION};
const Variation kLazyBits = {
    .name = "lazy_bits", .list = ListLazyBits, .keeps_targets = true, .safe = true};
#undef LAYOUT_VARIATION

Changes CrossedLayouts(const Call& call, const Settings& settings) {
  const auto longest = std::ranges::max_element(
      call.operands, {}, [](const Operand& operand) { return operand.values.dim(); });
  if (longest == call.operands.end()) return {};
  Changes changes = {OnAll("offset3", [](Operand& operand) { return Offset(operand, 3); })};
  // CPU mishandles many a strided out=, which would leave the trial out.
  if (longest->values.dim() > 0) {
    changes.push_back({"inputs:stepped", "", [](Trial& trial, Rng&) {
                         bool changed = false;
                         for (Operand& operand : trial.call.operands) {
                           changed |= !trial.call.ParamOf(operand).is_out &&
                                      !MustStayPlain(trial.call, operand) && Step(operand);
                         }
                         return changed;
                       }});
  }
  if (longest->values.dim() > 1) {
    changes.push_back(OnAll("transposed", Transpose));
    changes.push_back({"first:expanded", "first:expanded", [](Trial& trial, Rng& rng) {
                         const int64_t axes = ExpandableAxes(trial.call, 0);
                         return axes > 0 && Expand(trial.call.operands[0], rng.Below(axes));
                       }});
  }
  if (HasImages(call, {}) && settings.Claims("channels_last"))
    changes.push_back(OnAll("channels_last", ChannelsLast));
  return changes;
}

}  // namespace torchcts
