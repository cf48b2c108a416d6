#include "worker/executor/calls/layouts.h"

#include <algorithm>

#include "worker/executor/base/tensors.h"

namespace torchcts {
namespace {

// Gaps multiply a base's size, so only the innermost levels get one.
constexpr int kGappedLevels = 6;

std::vector<int64_t> LongAxes(const Operand& operand) {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < operand.values.dim() && operand.values.numel() > 0; ++axis) {
    if (operand.values.size(axis) > 1) axes.push_back(axis);
  }
  return axes;
}

// `order` lists the long axes, outermost first.
bool Arrange(Operand& operand, const std::vector<int64_t>& order, int64_t step = 1,
             int64_t gap = 0) {
  if (order.empty()) return false;
  Layout layout{PackedStrides(operand.values.sizes())};
  int64_t stride = step;
  for (int level = 0; level < std::ssize(order); ++level) {
    const int64_t axis = order[order.size() - 1 - level];
    layout.strides[axis] = stride;
    stride *= operand.values.size(axis) + (level < kGappedLevels ? gap : 0);
  }
  if (layout.strides == PackedStrides(operand.values.sizes())) return false;
  operand.layout = std::move(layout);
  return true;
}

Layout CurrentLayout(const Operand& operand) {
  return operand.layout && !operand.layout->storage.defined()
             ? *operand.layout
             : Layout{PackedStrides(operand.values.sizes())};
}

}  // namespace

bool Offset(Operand& operand, int64_t elements) {
  if (operand.values.numel() == 0) return false;
  operand.layout = CurrentLayout(operand);
  operand.layout->offset = elements;
  return true;
}

bool Transpose(Operand& operand) {
  std::vector<int64_t> order = LongAxes(operand);
  if (order.size() < 2) return false;
  std::swap(order[order.size() - 2], order.back());
  return Arrange(operand, order);
}

bool Permute(Operand& operand) {
  std::vector<int64_t> order = LongAxes(operand);
  std::ranges::reverse(order);
  return order.size() > 2 && Arrange(operand, order);
}

bool Step(Operand& operand) { return Arrange(operand, LongAxes(operand), 2); }

bool Gap(Operand& operand) { return Arrange(operand, LongAxes(operand), 1, 1); }

bool ChannelsLast(Operand& operand) {
  std::vector<int64_t> order = LongAxes(operand);
  const auto channels = std::ranges::find(order, 1);
  if ((operand.values.dim() != 4 && operand.values.dim() != 5) || channels == order.end()) {
    return false;
  }
  std::rotate(channels, channels + 1, order.end());
  return Arrange(operand, order);
}

bool Expand(Operand& operand, int64_t axis) {
  if (std::ranges::count(LongAxes(operand), axis) == 0) return false;
  std::vector<int64_t> kept = operand.values.sizes().vec();
  const Layout before = CurrentLayout(operand);
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    if (i == axis || before.strides[i] == 0) kept[i] = 1;
  }
  Layout layout{PackedStrides(kept)};
  for (int64_t i = 0; i < std::ssize(kept); ++i) {
    if (kept[i] != operand.values.size(i)) layout.strides[i] = 0;
  }
  operand.Set(operand.values.narrow(axis, 0, 1).expand(operand.values.sizes()));
  operand.layout = std::move(layout);
  return true;
}

bool Stretch(Operand& operand, int64_t elements) {
  const std::vector<int64_t> axes = LongAxes(operand);
  if (axes.empty()) return false;
  Layout layout{PackedStrides(operand.values.sizes())};
  int64_t& stride = layout.strides[axes[0]];
  stride *= elements / stride / (operand.values.size(axes[0]) - 1) + 1;
  operand.layout = std::move(layout);
  return true;
}

}  // namespace torchcts
