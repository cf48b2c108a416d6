#include "worker/executor/shrink/edits.h"

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/device/execute.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/vary/fill.h"

namespace torchcts {
namespace {

// Lays `operand` out as `old` was, for other extents. Axes that overlapped no longer do.
void LayOutLike(Operand& operand, const Operand& old) {
  operand.conj = old.conj && operand.values.is_complex();
  operand.neg = old.neg;
  if (!old.layout || old.values.dim() != operand.values.dim()) return;
  const std::vector<int64_t> sizes = operand.values.sizes().vec();  // The values may be replaced.
  Layout layout{PackedStrides(sizes), old.layout->offset};
  std::vector<int64_t> axes = AxesByStride(old.values.sizes(), *old.layout);
  std::ranges::reverse(axes);
  int64_t stride = 1;
  int64_t old_stride = 1;
  int64_t extent = 1;
  int64_t old_extent = 1;
  for (const int64_t axis : axes) {
    const int64_t gap = std::max<int64_t>(old.layout->strides[axis] / old_stride - old_extent, 0);
    layout.strides[axis] = stride *= std::max<int64_t>(extent + gap, 1);
    old_stride = old.layout->strides[axis];
    extent = sizes[axis];
    old_extent = old.values.size(axis);
  }
  for (int64_t axis = 0; axis < old.values.dim(); ++axis) {
    if (std::ranges::count(axes, axis) > 0 || sizes[axis] <= 1) continue;
    if (old.values.size(axis) <= 1) return;  // It has grown, and has no place in the old order.
    layout.strides[axis] = 0;
    operand.values = Packed(operand.values.narrow(axis, 0, 1).expand(sizes));
  }
  operand.layout = std::move(layout);
}

}  // namespace

bool IsPacked(const Operand& operand) {
  const std::vector<int64_t> packed = PackedStrides(operand.values.sizes());
  for (int64_t axis = 0; operand.layout && axis < operand.values.dim(); ++axis) {
    if (operand.values.size(axis) > 1 && operand.layout->strides[axis] != packed[axis])
      return false;
  }
  return true;
}

bool FitTargets(Trial& trial, bool keep_dtypes) {
  const Call old = trial.call;
  for (size_t param = 0; param < old.args.size(); ++param) {
    for (const int operand : old.args[param].operands) {
      // A target that is an input too has changed with it.
      if (old.op->params[param].is_out && !old.ParamOf(old.operands[operand]).is_out) return true;
    }
  }
  if (!SizeTargets(trial)) return false;
  for (size_t param = 0; param < old.args.size() && old.functional != nullptr; ++param) {
    const std::vector<int>& before = old.args[param].operands;
    const std::vector<int>& now = trial.call.args[param].operands;
    for (size_t i = 0; old.op->params[param].is_out && i < std::min(before.size(), now.size());
         ++i) {
      const Operand& was = old.operands[before[i]];
      Operand& target = trial.call.operands[now[i]];
      if (keep_dtypes) target.values = Poison(target.values.sizes(), was.values.scalar_type(), 0);
      LayOutLike(target, was);
    }
  }
  return true;
}

Axes AxesToShrink(const Call& call) {
  constexpr size_t kManyOperands = 12;
  if (call.operands.size() <= kManyOperands || ListLength(call) == 0)
    return FindAxes(call, /*however_large=*/true);
  const at::Tensor& first = call.operands[0].values;
  Axes axes;
  for (int64_t axis = 0; axis < first.dim() && !call.op->rules.Has(Rule::kUnchecked); ++axis) {
    AxisGroup& group = axes.emplace_back(AxisGroup{.name = Cat(axis), .extent = first.size(axis)});
    for (int i = 0; i < std::ssize(call.operands); ++i) {
      if (call.operands[i].values.sizes() == first.sizes()) group.slots.push_back({i, -1, axis});
    }
  }
  return axes;
}

bool Narrow(Call& call, const AxisGroup& group, int64_t extent, bool keep_last) {
  const Call old = call;
  Rng rng(0);
  if (!Resize(call, {group}, {extent}, INT64_MAX, rng)) return false;
  const std::vector<int> free = FreeOperands(old);
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    Operand& operand = call.operands[i];
    at::Tensor values = old.operands[i].values;
    if (operand.values.is_same(values)) continue;
    for (int64_t axis = 0; axis < values.dim(); ++axis) {
      const int64_t kept = std::min(operand.values.size(axis), values.size(axis));
      values = values.narrow(axis, keep_last ? values.size(axis) - kept : 0, kept);
    }
    // Indices keep their signs and repeats where they are still in range.
    const auto bound = static_cast<double>(IndexBound(call, i));
    const auto [low, high] = bound > 0 ? FiniteRange(values) : std::pair(0.0, 0.0);
    const bool fits = bound > 0 ? low >= -bound && high < bound : std::ranges::count(free, i) > 0;
    if (fits && values.sizes() == operand.values.sizes()) operand.values = Packed(values);
    LayOutLike(operand, old.operands[i]);
  }
  return true;
}

bool DropAxis(Call& call, int64_t from_end) {
  int64_t rank = 0;
  for (Operand& operand : call.operands) {
    const int64_t axis = operand.values.dim() - 1 - from_end;
    if (axis < 0 || operand.values.size(axis) != 1) continue;
    rank = std::max(rank, operand.values.dim());
    operand.values = operand.values.squeeze(axis);
    if (operand.layout) operand.layout->strides.erase(operand.layout->strides.begin() + axis);
  }
  const int64_t dropped = rank - 1 - from_end;
  bool fits = rank > 0;
  for (size_t i = 0; i < call.args.size(); ++i) {
    c10::IValue& value = call.args[i].value;
    if (!call.op->params[i].IsDim() || value.isNone()) continue;
    std::vector<int64_t> dims = value.isInt() ? std::vector{value.toInt()} : value.toIntVector();
    for (int64_t& dim : dims) {
      const int64_t axis = dim < 0 ? dim + rank : dim;
      fits &= axis != dropped;
      dim += dim < 0 ? int64_t{axis < dropped} : -int64_t{axis > dropped};
    }
    value = value.isInt() ? c10::IValue(dims[0]) : c10::IValue(dims);
  }
  return fits;
}

int64_t ListLength(const Call& call) {
  for (size_t i = 0; i < call.args.size(); ++i) {
    if (call.op->params[i].kind == Param::kTensorList) return std::ssize(call.args[i].operands);
  }
  return 0;
}

bool PickMembers(Call& call, const std::vector<int64_t>& members) {
  const int64_t length = ListLength(call);
  for (int param = 0; param < std::ssize(call.args); ++param) {
    const Argument old = call.args[param];
    const Param::Kind kind = call.op->params[param].kind;
    if (kind == Param::kTensorList && std::ssize(old.operands) == length) {
      call.args[param].operands.clear();
      for (const int64_t i : members) call.Append(param, call.operands[old.operands[i]]);
    } else if (kind == Param::kScalarList && std::ssize(old.value.toListRef()) == length) {
      c10::impl::GenericList list(old.value.toList().elementType());
      for (const int64_t i : members) list.push_back(old.value.toListRef()[i]);
      call.args[param].value = list;
    }
  }
  call.DropUnusedOperands();
  return length > 0;
}

void SetValues(Operand& operand, const at::Tensor& values) {
  const Operand old = operand;
  operand.Set(values.view(old.values.sizes()));
  LayOutLike(operand, old);
}

void SetBase(Operand& operand, const at::Tensor& base) {
  Layout& layout = *operand.layout;
  layout.storage = base;
  operand.values =
      ApplyBits(Packed(base.as_strided(operand.values.sizes(), layout.strides, layout.offset)),
                operand.conj, operand.neg);
}

}  // namespace torchcts
