#include "worker/executor/device/placement.h"

#include <ATen/ops/_neg_view.h>
#include <ATen/ops/empty.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <map>
#include <numeric>

#include "worker/executor/base/tensors.h"

namespace torchcts {
namespace {

constexpr int64_t kGuardElements = 64;
// A base with a huge stride is mostly gap. It is filled row by row, and has no guards.
constexpr int64_t kLargestImage = int64_t{1} << 30;

// One element of each run of equal ones, since copy_ refuses a target with stride 0.
at::Tensor Distinct(at::Tensor tensor, const Layout& layout) {
  for (int64_t axis = 0; axis < tensor.dim(); ++axis) {
    if (layout.strides[axis] == 0 && tensor.size(axis) > 1) tensor = tensor.narrow(axis, 0, 1);
  }
  return tensor;
}

at::Tensor HostView(const at::Tensor& base, c10::IntArrayRef sizes, const Layout& layout) {
  return base.as_strided(sizes, layout.strides, layout.offset);
}

at::Tensor Send(const at::Tensor& host, c10::Device device) {
  if (device.is_cpu()) return Packed(host);
  return at::empty(host.sizes(), at::device(device).dtype(host.scalar_type())).copy_(host);
}

// A device may change a NaN's payload in a copy.
int64_t CountChanged(const at::Tensor& before, const at::Tensor& after) {
  if (SameBits(before, after)) return 0;
  const at::Tensor a = IsInexact(before.scalar_type()) ? Widened(before) : before;
  const at::Tensor b = IsInexact(before.scalar_type()) ? Widened(after) : after;
  const size_t width = a.itemsize();
  int64_t changed = 0;
  for (int64_t i = 0; i < a.numel(); ++i) {
    const char* x = static_cast<const char*>(a.const_data_ptr()) + i * width;
    const char* y = static_cast<const char*>(b.const_data_ptr()) + i * width;
    const bool both_nan = IsInexact(a.scalar_type()) &&
                          std::isnan(*reinterpret_cast<const double*>(x)) &&
                          std::isnan(*reinterpret_cast<const double*>(y));
    changed += !both_nan && std::memcmp(x, y, width) != 0;
  }
  return changed;
}

at::Tensor Filler(int64_t count, const at::Tensor& values, const Placed::How& how) {
  const Dtype dtype = values.scalar_type();
  // A misread index should give a wrong answer, and not a crash that hides it.
  if (how.is_index) {
    // Another than the first element, so that a dropped offset shows.
    const bool starts_at_zero = values.numel() > 0 && !values.view({-1})[0].is_nonzero();
    return Repeated(Cast(TensorOf({starts_at_zero ? FiniteRange(values).second : 0}), dtype),
                    count);
  }
  // Around a target there is no NaN, or a stray NaN would not show.
  return Poison({count}, dtype, how.flavour + (how.written ? 2 : 0));
}

at::Tensor Image(const Operand& operand, const Placed::How& how) {
  const Layout& layout = *operand.layout;
  if (layout.storage.defined()) return layout.storage;
  const c10::IntArrayRef sizes = operand.values.sizes();
  at::Tensor image =
      Filler(layout.offset + Span(sizes, layout) + kGuardElements, operand.values, how);
  Distinct(HostView(image, sizes, layout), layout)
      .copy_(Distinct(ApplyBits(operand.values, operand.conj, operand.neg), layout));
  return image;
}

}  // namespace

std::vector<int64_t> AxesByStride(c10::IntArrayRef sizes, const Layout& layout) {
  std::vector<int64_t> axes;
  for (int64_t axis = 0; axis < std::ssize(sizes); ++axis) {
    if (sizes[axis] > 1 && layout.strides[axis] > 0) axes.push_back(axis);
  }
  std::ranges::stable_sort(axes, std::greater(), [&](int64_t a) { return layout.strides[a]; });
  return axes;
}

int64_t Span(c10::IntArrayRef sizes, const Layout& layout) {
  int64_t last = 0;
  int64_t rows = 0;
  for (const int64_t axis : AxesByStride(sizes, layout)) {
    last += (sizes[axis] - 1) * layout.strides[axis];
    rows = std::max(rows, sizes[axis] * layout.strides[axis]);
  }
  return std::max(last + 1, rows);
}

at::Tensor ApplyBits(at::Tensor values, bool conj, bool neg) {
  if (conj) values = values.conj().resolve_conj();
  return neg ? values.neg() : values;
}

bool IsVast(const Operand& operand) {
  return operand.layout &&
         Span(operand.values.sizes(), *operand.layout) > kLargestImage + 2 * operand.values.numel();
}

at::Tensor ImageOf(const Call& call, int operand) {
  const Param& param = call.ParamOf(call.operands[operand]);
  return Image(call.operands[operand],
               {c10::kCPU, true, call.IsWritten(operand), param.is_index || param.is_fixed});
}

std::optional<Nesting> NestingOf(c10::IntArrayRef sizes, const Layout& layout, int64_t length) {
  Nesting nesting{AxesByStride(sizes, layout)};
  const std::vector<int64_t>& axes = nesting.axes;
  int64_t outer = Span(sizes, layout);
  if (c10::multiply_integers(sizes) == 0 || layout.offset + outer > length) return std::nullopt;
  nesting.distinct.assign(sizes.size(), 1);
  for (const int64_t axis : axes) {
    const int64_t stride = layout.strides[axis];
    if (outer % stride != 0 || outer / stride < sizes[axis]) return std::nullopt;
    nesting.padded.push_back(outer / stride);
    nesting.distinct[axis] = sizes[axis];
    outer = stride;
  }
  nesting.padded.push_back(outer);
  nesting.order.resize(nesting.padded.size());
  std::iota(nesting.order.begin(), nesting.order.end(), 0);
  std::sort(nesting.order.begin(), nesting.order.end() - 1,
            [&](int64_t a, int64_t b) { return axes[a] < axes[b]; });
  return nesting;
}

at::Tensor ViewOf(const at::Tensor& base, c10::IntArrayRef sizes, const Layout& layout) {
  const std::optional<Nesting> nesting = NestingOf(sizes, layout, base.numel());
  if (!nesting) return base.as_strided(sizes, layout.strides, layout.offset);
  const auto& [axes, padded, order, distinct] = *nesting;
  at::Tensor view = base.narrow(0, layout.offset, Span(sizes, layout)).view(padded);
  for (int64_t i = 0; i < std::ssize(padded); ++i) {
    const int64_t wanted = i < std::ssize(axes) ? sizes[axes[i]] : 1;
    if (padded[i] != wanted) view = view.narrow(i, 0, wanted);
  }
  if (!std::ranges::is_sorted(order)) view = view.permute(order);
  view = view.view(distinct);
  return view.sizes() == sizes ? view : view.expand(sizes);
}

at::Tensor ReadBack(const at::Tensor& tensor) {
  at::Tensor raw = tensor.requires_grad() ? tensor.detach() : tensor;
  if (tensor.is_conj()) raw = raw.conj();
  if (tensor.is_neg()) raw = at::_neg_view(raw);
  return ApplyBits(Packed(raw), tensor.is_conj(), tensor.is_neg());
}

at::Tensor Poison(c10::IntArrayRef sizes, Dtype dtype, int flavour) {
  static std::map<std::pair<Dtype, int>, at::Tensor> periods;
  at::Tensor& period = periods[{dtype, flavour}];
  if (!period.defined()) {
    // NaN spoils a sum, and a large number wins a maximum that ignores NaN.
    const double large = (flavour % 2 == 0 ? 1 : -1) * 23131.0;
    const double odd = flavour == 0 && IsInexact(dtype) ? kNan : large + 1000;
    period = Cast(dtype == Dtype::Bool
                      ? TensorOf({1.0 - flavour % 2, 1.0 * (flavour % 2), 1.0 - flavour % 2})
                      : TensorOf({odd, large, odd, -large}),
                  dtype);
  }
  const at::Tensor poison = Repeated(period, c10::multiply_integers(sizes));
  return (poison.is_alias_of(period) ? Packed(poison) : poison).view(sizes);
}

size_t PlacedBytes(const Operand& operand) {
  if (!operand.layout) return operand.values.nbytes();
  const Layout& layout = *operand.layout;
  if (layout.storage.defined()) return layout.storage.nbytes();
  return (layout.offset + Span(operand.values.sizes(), layout) + kGuardElements) *
         operand.values.itemsize();
}

Placed::Placed(const Operand& operand, const How& how) : operand_(operand), written_(how.written) {
  const c10::Device device = operand.on_host ? c10::Device(c10::kCPU) : how.device;
  const c10::IntArrayRef sizes = operand.values.sizes();
  const Dtype dtype = operand.values.scalar_type();
  const bool conj = how.keep_layout && operand.conj;
  const bool neg = how.keep_layout && operand.neg;

  if (!how.keep_layout || !operand.layout) {
    tensor_ = Send(ApplyBits(operand.values, conj, neg), device);
  } else if (const Layout& layout = *operand.layout; IsVast(operand)) {
    const at::Tensor raw = ApplyBits(operand.values, conj, neg);
    const int64_t axis = AxesByStride(sizes, layout).front();
    const at::Tensor base = at::empty({Span(sizes, layout)}, at::device(device).dtype(dtype));
    for (int64_t row = 0; row < sizes[axis]; ++row) {
      const at::Tensor part = Packed(raw.select(axis, row)).view({-1});
      base.narrow(0, row * layout.strides[axis], part.numel()).copy_(part);
    }
    tensor_ = ViewOf(base, sizes, layout);
  } else {
    image_ = Image(operand, how);
    base_ = Send(image_, device);
    tensor_ = ViewOf(base_, sizes, layout);
  }
  if (conj) tensor_ = tensor_.conj();
  if (neg) tensor_ = at::_neg_view(tensor_);
  strides_ = tensor_.strides().vec();
  offset_ = tensor_.storage_offset();
}

Placed::Contents Placed::Inspect() const {
  const c10::IntArrayRef sizes = operand_.values.sizes();
  Contents contents;
  contents.reshaped = tensor_.sizes() != sizes || tensor_.strides() != c10::IntArrayRef(strides_) ||
                      tensor_.storage_offset() != offset_ ||
                      tensor_.scalar_type() != operand_.values.scalar_type();
  if (!base_.defined() || contents.reshaped) {
    contents.values = ReadBack(tensor_);
    if (!written_ && !contents.reshaped) {
      contents.changed_inside = CountChanged(operand_.values, contents.values);
    }
    return contents;
  }
  const at::Tensor base = ReadBack(base_);
  if (!written_ && SameBits(base, image_)) return contents;
  const Layout& layout = *operand_.layout;
  const at::Tensor now = Packed(HostView(base, sizes, layout));
  const at::Tensor before = HostView(image_, sizes, layout);
  contents.values = ApplyBits(now, tensor_.is_conj(), tensor_.is_neg());
  if (!written_) contents.changed_inside = CountChanged(Packed(before), now);
  Distinct(HostView(base, sizes, layout), layout).copy_(Distinct(before, layout));
  contents.changed_outside = CountChanged(image_, base);
  return contents;
}

}  // namespace torchcts
