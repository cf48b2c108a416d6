#include "worker/executor/vary/axes.h"

#include <algorithm>
#include <bit>

#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

constexpr int64_t kMostProbedElements = 1 << 16;
constexpr size_t kMostEqualSlots = 12;
constexpr int kMostProbesPerGroup = 40;
// What Grow allows beside the grown axis itself.
constexpr int64_t kMostGrownElements = 1 << 19;

std::vector<int64_t> SizeValues(const c10::IValue& value) {
  if (value.isInt()) return {value.toInt()};
  return value.isIntList() ? value.toIntVector() : std::vector<int64_t>();
}

std::vector<std::pair<Slot, int64_t>> SlotsOf(const Call& call) {
  std::vector<std::pair<Slot, int64_t>> slots;
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    const Param& param = call.ParamOf(call.operands[i]);
    if (param.is_out || (param.is_fixed && !HasTabledAxes(call.op->rules))) continue;
    for (int64_t axis = 0; axis < call.operands[i].values.dim(); ++axis) {
      slots.push_back({{i, -1, axis}, call.operands[i].values.size(axis)});
    }
  }
  for (int param = 0; param < std::ssize(call.args); ++param) {
    if (!call.op->params[param].IsSize()) continue;
    const std::vector<int64_t> values = SizeValues(call.args[param].value);
    for (int64_t i = 0; i < std::ssize(values); ++i) slots.push_back({{-1, param, i}, values[i]});
  }
  std::erase_if(slots, [](const auto& slot) { return slot.second <= 0; });
  return slots;
}

bool Accepts(Call call, const Axes& axes, const std::vector<int64_t>& extents,
             int64_t max_elements = kMostProbedElements) {
  Rng rng(0);
  return Resize(call, axes, extents, max_elements, rng) && CpuAccepts(call);
}

bool Moves(const Call& call, const AxisGroup& group, bool however_large) {
  if (!however_large) return Accepts(call, {group}, {2 * group.extent});
  // A long axis is cheaper to cut than to double.
  constexpr int64_t kCut = 16;
  constexpr int64_t kMostElements = 1 << 22;
  return (group.extent > 2 * kCut && Accepts(call, {group}, {kCut}, kMostElements)) ||
         Accepts(call, {group}, {2 * group.extent}, kMostElements);
}

// The sets of `others` to try beside the first slot, as bit masks: small ones first, and all of
// them last.
std::vector<unsigned> Subsets(size_t others) {
  std::vector<unsigned> masks(size_t{1} << others);
  for (unsigned mask = 0; mask < masks.size(); ++mask) masks[mask] = mask;
  const unsigned all = masks.back();
  std::ranges::stable_sort(masks, {}, [](unsigned mask) { return std::popcount(mask); });
  masks.resize(std::min<size_t>(masks.size(), kMostProbesPerGroup));
  masks.back() = all;
  return masks;
}

void NameGroup(const Call& call, AxisGroup& group) {
  const Slot& first = group.slots.front();
  group.name =
      Cat(first.operand >= 0 ? call.OperandName(first.operand) : call.op->params[first.param].name,
          '.', first.position);
  for (size_t i = 1; i < group.slots.size(); ++i) {
    group.square |= group.slots[i].operand == group.slots[i - 1].operand &&
                    group.slots[i].param == group.slots[i - 1].param;
  }
}

void Characterise(const Call& call, AxisGroup& group) {
  NameGroup(call, group);
  const auto first_accepted = [&](std::initializer_list<int64_t> extents) {
    for (const int64_t extent : extents) {
      if (extent < group.extent && Accepts(call, {group}, {extent})) return extent;
    }
    return group.extent;
  };
  group.small = group.extent <= 3 ? group.extent : first_accepted({3, 2, 4});
  group.least = first_accepted({1, 2, 3, 4});
}

// The first axis of every tensor of the first one's rank.
AxisGroup BatchAxis(const Call& call) {
  const at::Tensor& first = call.operands[0].values;
  AxisGroup group{.extent = first.size(0)};
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    if (!call.ParamOf(call.operands[i]).is_out && call.operands[i].values.dim() == first.dim()) {
      group.slots.push_back({i, -1, 0});
    }
  }
  if (const int sizes = call.op->Find("input_size"); sizes >= 0)
    group.slots.push_back({-1, sizes, 0});
  return group;
}

Axes TabledAxes(const Call& call) {
  Axes axes;
  if (!HasTabledAxes(call.op->rules)) return axes;
  if (call.op->rules.Names(Rule::kUnchecked, "batch")) {
    if (call.operands[0].values.dim() > 1 && call.operands[0].values.numel() > 0)
      axes = {BatchAxis(call)};
  } else {
    const bool same_shape = call.op->rules.Names(Rule::kUnchecked, "same_shape");
    for (const auto& [slot, extent] : SlotsOf(call)) {
      if (extent == 1) continue;  // It may be a reduced axis that was kept.
      const auto equal = std::ranges::find_if(axes, [&](const AxisGroup& group) {
        return group.extent == extent && (!same_shape || group.slots[0].position == slot.position);
      });
      (equal != axes.end() ? *equal : axes.emplace_back(AxisGroup{.extent = extent}))
          .slots.push_back(slot);
    }
  }
  for (AxisGroup& group : axes) {
    NameGroup(call, group);
    group.small = std::min<int64_t>(group.extent, 3);
    group.least = std::min<int64_t>(group.extent, 2);
  }
  return axes;
}

}  // namespace

bool HasTabledAxes(const Rules& rules) {
  return rules.Names(Rule::kUnchecked, "batch") || rules.Names(Rule::kUnchecked, "tied") ||
         rules.Names(Rule::kUnchecked, "same_shape");
}

Axes FindAxes(const Call& call, bool however_large) {
  if (call.op->rules.Has(Rule::kUnchecked)) return TabledAxes(call);
  Axes axes;
  auto slots = SlotsOf(call);
  while (!slots.empty()) {
    const int64_t extent = slots.front().second;
    std::vector<size_t> equal;
    for (size_t i = 1; i < slots.size() && equal.size() < kMostEqualSlots; ++i) {
      if (slots[i].second == extent) equal.push_back(i);
    }
    for (const unsigned mask : Subsets(equal.size())) {
      AxisGroup group{.slots = {slots.front().first}, .extent = extent};
      for (size_t i = 0; i < equal.size(); ++i) {
        if ((mask >> i & 1) != 0) group.slots.push_back(slots[equal[i]].first);
      }
      if (!Moves(call, group, however_large)) continue;
      Characterise(call, axes.emplace_back(std::move(group)));
      for (size_t i = equal.size(); i-- > 0;) {
        if ((mask >> i & 1) != 0) slots.erase(slots.begin() + static_cast<int64_t>(equal[i]));
      }
      break;
    }
    slots.erase(slots.begin());
  }
  return axes;
}

bool Resize(Call& call, const Axes& axes, const std::vector<int64_t>& extents, int64_t max_elements,
            Rng& rng) {
  std::vector<std::vector<int64_t>> sizes;
  sizes.reserve(call.operands.size());
  for (const Operand& operand : call.operands) sizes.push_back(operand.values.sizes().vec());
  std::vector<Argument> args = call.args;
  for (size_t group = 0; group < axes.size(); ++group) {
    for (const Slot& slot : axes[group].slots) {
      if (slot.operand >= 0) {
        sizes[slot.operand][slot.position] = extents[group];
        continue;
      }
      c10::IValue& value = args[slot.param].value;
      std::vector<int64_t> values = SizeValues(value);
      values[slot.position] = extents[group];
      value = value.isInt() ? c10::IValue(values[0]) : c10::IValue(values);
    }
  }
  for (const std::vector<int64_t>& shape : sizes) {
    double elements = 1;
    for (const int64_t extent : shape) elements *= static_cast<double>(extent);
    if (elements > static_cast<double>(max_elements)) return false;
  }
  call.args = std::move(args);
  Reshape(call, sizes, rng);
  return true;
}

bool Grow(Call& call, const Axes& axes, size_t group, int64_t extent, Rng& rng) {
  // How many other groups stay above their least extent.
  const int wide = extent <= 1 << 9 ? 3 : extent <= 1 << 13 ? 2 : extent <= 1 << 17 ? 1 : 0;
  std::vector<size_t> others;
  for (size_t i = 0; i < axes.size(); ++i) {
    if (i != group) others.push_back(i);
  }
  rng.Shuffle(others);
  std::vector<int64_t> extents(axes.size(), axes[group].extent);
  for (int i = 0; i < std::ssize(others); ++i) {
    const AxisGroup& other = axes[others[i]];
    const int64_t small =
        wide == 1 ? std::max<int64_t>(other.least, std::min<int64_t>(other.small, 2)) : other.small;
    extents[others[i]] = i < wide ? small : other.least;
  }
  // Extents that CPU accepts one by one may not fit each other, as a kernel and its image.
  if (!others.empty() && !Accepts(call, axes, extents)) {
    for (const size_t other : others) extents[other] = axes[other].extent;
  }
  extents[group] = extent;
  // Beside a tabled batch axis nothing can shrink.
  const int64_t most =
      kMostGrownElements * (call.op->rules.Names(Rule::kUnchecked, "batch") ? 8 : 1);
  return Resize(call, axes, extents, std::max(most, 2 * extent), rng);
}

}  // namespace torchcts
