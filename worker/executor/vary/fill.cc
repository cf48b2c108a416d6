#include "worker/executor/vary/fill.h"

#include <ATen/TensorOperators.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/linspace.h>

#include <algorithm>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

std::string_view FillOf(const Call& call, int operand) {
  const std::string_view named =
      call.op->rules.Value(Rule::kFill, call.ParamOf(call.operands[operand]).name);
  return named.empty() && operand == 0 ? call.op->rules.Value(Rule::kFill, "first") : named;
}

at::Tensor Refilled(const at::Tensor& old, c10::IntArrayRef sizes, std::string_view fill,
                    Rng& rng) {
  const Dtype dtype = old.scalar_type();
  if ((fill == "dominant" || fill == "definite") && sizes.size() >= 2) {
    return DominantMatrices(sizes, dtype, fill == "definite", rng);
  }
  if (fill == "factors") {  // A long product of these neither overflows nor vanishes.
    const at::Tensor values = Packed(RandomChoices(sizes, Cast(TensorOf({1, -1}), dtype), rng));
    if (values.numel() > 0) values.view({-1})[-1].copy_(Cast(TensorOf({3}), dtype)[0]);
    return values;
  }
  auto [low, high] = dtype == Dtype::Bool ? std::pair(0.0, 1.0) : FiniteRange(old);
  if (low == high)
    std::tie(low, high) =
        low == 0 ? std::pair(0.0, 1.0) : std::pair(std::min(low, low / 2), std::max(low, low / 2));
  const at::Tensor values = RandomTensor(sizes, dtype, low, high, rng);
  return fill == "sorted" ? Cast(std::get<0>(Widened(values).sort()), dtype) : values;
}

at::Tensor Tiled(at::Tensor values, c10::IntArrayRef sizes) {
  while (values.dim() > std::ssize(sizes)) values = values[0];
  while (values.dim() < std::ssize(sizes)) values = values.unsqueeze(0);
  for (int64_t axis = 0; axis < values.dim(); ++axis) {
    std::vector<int64_t> times(sizes.size(), 1);
    times[axis] = sizes[axis] / values.size(axis) + 1;
    if (sizes[axis] > values.size(axis)) values = values.repeat(times);
    values = values.narrow(axis, 0, sizes[axis]);
  }
  return Packed(values);
}

// Distinct along each axis that is no longer than the bound, so that writes do not collide.
at::Tensor SpreadIndices(c10::IntArrayRef sizes, int64_t bound, bool flat) {
  const std::vector<int64_t> strides = PackedStrides(sizes);
  at::Tensor position = at::arange(1, at::kLong).view(std::vector<int64_t>(sizes.size(), 1));
  int64_t longest = 1;
  for (size_t axis = 0; axis < sizes.size(); ++axis) {
    std::vector<int64_t> shape(sizes.size(), 1);
    shape[axis] = sizes[axis];
    position =
        position + at::arange(sizes[axis], at::kLong).view(shape) * (flat ? strides[axis] : 1);
    longest = std::max(longest, sizes[axis] * (flat ? strides[axis] : 1));
  }
  return (bound - 1 - position * std::max<int64_t>(bound / longest, 1)).remainder(bound);
}

// "self:dim" for gather's index: the argument, and its axis.
std::vector<std::string> IndexRule(const Call& call, int operand) {
  const Operand& index = call.operands[operand];
  const Dtype dtype = index.values.scalar_type();
  if (dtype != Dtype::Long && dtype != Dtype::Int) return {};
  return Split(call.op->rules.Value(Rule::kIndexes, call.ParamOf(index).name), ':');
}

// In an index list a mask stands for as many axes as it has.
int64_t ListAxis(const Call& call, int operand) {
  int64_t axis = 0;
  for (const int member : call.args[call.operands[operand].param].operands) {
    if (member == operand) break;
    axis += member < 0 || !IndexRule(call, member).empty() ? 1 : call.operands[member].values.dim();
  }
  return axis;
}

}  // namespace

at::Tensor DominantMatrices(c10::IntArrayRef sizes, Dtype dtype, bool hermitian, Rng& rng) {
  const int64_t rows = sizes[sizes.size() - 2];
  const int64_t columns = sizes.back();
  const double spread = 0.5 / std::sqrt(static_cast<double>(std::max<int64_t>({rows, columns, 1})));
  const Dtype wide = c10::isComplexType(dtype) ? Dtype::ComplexDouble : Dtype::Double;
  at::Tensor matrices = Packed(RandomTensor(sizes, wide, -spread, spread, rng));
  if (hermitian && rows == columns) matrices = (matrices + matrices.mH()) / 2;
  matrices.diagonal(0, -2, -1).add_(at::linspace(1.25, 2.25, std::min(rows, columns), at::kDouble));
  return Cast(matrices, dtype);
}

bool IsResizable(const Call& call, const Operand& operand) {
  return !call.ParamOf(operand).is_fixed ||
         (call.op->rules.Names(Rule::kUnchecked, "same_shape") && operand.values.numel() > 1);
}

bool IsCostly(const Call& call, int operand) {
  return call.op->rules.Names(Rule::kMaxValue, call.ParamOf(call.operands[operand]).name);
}

int64_t IndexBound(const Call& call, int operand) {
  const std::vector<std::string> rule = IndexRule(call, operand);
  const Operand* indexed = rule.size() == 2 ? call.Tensor(rule[0]) : nullptr;
  if (indexed == nullptr) return 0;
  const at::Tensor& values = indexed->values;
  const c10::IValue dim = call.Value(rule[1]);
  if (rule[1] == "flat" || values.dim() == 0 || (rule[1] == "dim" && dim.isNone()))
    return values.numel();
  const int64_t axis = rule[1] == "dim"     ? dim.toInt()
                       : rule[1] == "list"  ? ListAxis(call, operand)
                       : rule[1] == "class" ? std::min<int64_t>(values.dim() - 1, 1)
                                            : std::stoll(rule[1]);
  return axis >= -values.dim() && axis < values.dim() ? values.size(axis) : 0;
}

void Reshape(Call& call, const std::vector<std::vector<int64_t>>& sizes, Rng& rng) {
  const auto count = static_cast<int>(call.operands.size());
  std::vector<int64_t> bounds(count);
  for (int i = 0; i < count; ++i) bounds[i] = IndexBound(call, i);
  const auto resized = [&](int i) {
    return call.operands[i].values.sizes() != c10::IntArrayRef(sizes[i]);
  };
  for (int i = 0; i < count; ++i) {
    if (resized(i) && bounds[i] == 0) {
      Operand& operand = call.operands[i];
      operand.Set(call.ParamOf(operand).is_fixed && operand.values.numel() > 0
                      ? Tiled(operand.values, sizes[i])
                      : Refilled(operand.values, sizes[i], FillOf(call, i), rng));
    }
  }
  for (int i = 0; i < count; ++i) {
    const int64_t bound = IndexBound(call, i);
    if (bounds[i] == 0 || (!resized(i) && bound == bounds[i])) continue;
    const bool flat = IndexRule(call, i)[1] != "dim";
    call.operands[i].Set(SpreadIndices(sizes[i], std::max<int64_t>(bound, 1), flat)
                             .to(call.operands[i].values.scalar_type()));
  }
}

void GiveStructure(Call& call, const std::vector<at::Tensor>& kept, Rng& rng) {
  for (int i = 0; i < std::ssize(call.operands); ++i) {
    Operand& operand = call.operands[i];
    const auto is_it = [&](const at::Tensor& values) { return values.is_same(operand.values); };
    if (FillOf(call, i).empty() || operand.values.numel() == 0 || std::ranges::any_of(kept, is_it))
      continue;
    operand.values = Refilled(operand.values, operand.values.sizes(), FillOf(call, i), rng);
    if (operand.layout && std::ranges::count(operand.layout->strides, 0) > 0)
      operand.layout.reset();
  }
}

std::vector<int> FreeOperands(const Call& call) {
  std::vector<int> operands = call.DataOperands();
  std::erase_if(operands,
                [&](int i) { return !FillOf(call, i).empty() && FillOf(call, i) != "factors"; });
  return operands;
}

std::vector<int> FreeInexactOperands(const Call& call) {
  std::vector<int> operands = FreeOperands(call);
  std::erase_if(operands, [&](int i) { return !IsInexact(call.operands[i].values.scalar_type()); });
  return operands;
}

}  // namespace torchcts
