// Convolution, pooling and sampling on a grid.
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/linspace.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

#include "worker/executor/base/dtypes.h"
#include "worker/executor/references/reference.h"

namespace torchcts {
namespace {

using at::Tensor;
using Extents = std::vector<int64_t>;

// A kernel that slides over the axes after batch and channel.
struct Sliding {
  Sliding(const Arguments& a, c10::IntArrayRef kernel_sizes)
      : kernel(kernel_sizes.vec()),
        axes(std::ssize(kernel)),
        stride(a.Ints("stride", axes, 1)),
        padding(a.Ints("padding", axes, 0)),
        dilation(a.Ints("dilation", axes, 1)) {}

  int64_t Taps() const { return c10::multiply_integers(kernel); }
  int64_t Reach(int64_t axis) const { return dilation[axis] * (kernel[axis] - 1) + 1; }

  // `sign` -1 crops instead.
  Tensor Pad(const Tensor& image, double value, int sign = 1) const {
    Extents sides;
    for (int64_t axis = axes; axis-- > 0;) sides.insert(sides.end(), 2, sign * padding[axis]);
    return at::constant_pad_nd(image, sides, value);
  }

  // A view of what one element of the kernel meets, at each of the kernel's places.
  Tensor Under(Tensor padded, int64_t tap) const {
    for (int64_t axis = axes; axis-- > 0; tap /= kernel[axis]) {
      const int64_t first = tap % kernel[axis] * dilation[axis];
      const int64_t last = first + padded.size(axis + 2) - Reach(axis);
      padded = padded.slice(axis + 2, first, last + 1, stride[axis]);
    }
    return padded;
  }

  Extents kernel;
  int64_t axes;
  Extents stride;
  Extents padding;
  Extents dilation;
};

// `matrices` is [group, channel out, channel in].
Tensor MixChannels(const Tensor& matrices, const Tensor& image) {
  Extents sizes = image.sizes().vec();
  sizes[1] = -1;
  return matrices.matmul(image.reshape({image.size(0), matrices.size(0), matrices.size(2), -1}))
      .reshape(sizes);
}

Tensor Correlate(const Arguments& a, const Sliding& sliding) {
  const Tensor padded = sliding.Pad(a["input"], 0);
  const int64_t groups = padded.size(1) / a["weight"].size(1);
  const Tensor taps = a["weight"].flatten(2).unflatten(0, {groups, -1});
  Tensor sum = at::zeros({}, at::kDouble);
  for (int64_t tap = 0; tap < sliding.Taps(); ++tap)
    sum = sum + MixChannels(taps.select(-1, tap), sliding.Under(padded, tap));
  return sum;
}

// Each element of the input adds a copy of the kernel to the result.
Tensor Spread(const Arguments& a, const Sliding& sliding) {
  const Tensor input = a["input"];
  const int64_t groups = a.Int("groups", 1);
  const Tensor taps = a["weight"].flatten(2).unflatten(0, {groups, -1});
  const Extents extra = a.Ints("output_padding", sliding.axes, 0);
  Extents sizes = {input.size(0), groups * taps.size(2)};
  Extents ends;
  for (int64_t axis = 0; axis < sliding.axes; ++axis) {
    sizes.push_back((input.size(axis + 2) - 1) * sliding.stride[axis] + sliding.Reach(axis));
    ends.insert(ends.begin(), {0, extra[axis]});
  }
  const Tensor sum = at::zeros(sizes, at::kDouble);
  for (int64_t tap = 0; tap < sliding.Taps(); ++tap)
    sliding.Under(sum, tap).add_(MixChannels(taps.select(-1, tap).mT(), input));
  return sliding.Pad(at::constant_pad_nd(sum, ends), 0, -1);
}

NamedValues ConvolutionReference(Arguments& a) {
  const Sliding sliding(a, a["weight"].sizes().slice(2));
  Tensor output = a.Flag("transposed") ? Spread(a, sliding) : Correlate(a, sliding);
  output = output + AlongChannels(a.Or("bias", at::zeros({output.size(1)})), output);
  if (a.Has("z")) output = output + a["z"] * a.Real("alpha", 1);
  return {{"output", a.Flag("relu") ? output.clamp_min(0) : output}};
}

NamedValues MaxPoolReference(Arguments& a) {
  Sliding sliding(a, a.Ints("kernel_size", 2, 1));
  if (a.Ints("stride", 2, 0)[0] == 0) sliding.stride = sliding.kernel;
  Tensor padded = sliding.Pad(a["input"], -kInfinity);
  // One more window may overhang the end, unless it would start in the padding.
  for (int64_t axis = 0; axis < 2 && a.Flag("ceil_mode"); ++axis) {
    const int64_t room = padded.size(axis + 2) - sliding.Reach(axis);
    const int64_t start =
        (room + sliding.stride[axis] - 1) / sliding.stride[axis] * sliding.stride[axis];
    if (start >= padded.size(axis + 2) - sliding.padding[axis]) continue;
    Extents sides(4);
    sides[3 - 2 * axis] = start - room;
    padded = at::constant_pad_nd(padded, sides, -kInfinity);
  }
  std::vector<Tensor> candidates(sliding.Taps());
  for (int64_t tap = 0; tap < sliding.Taps(); ++tap) candidates[tap] = sliding.Under(padded, tap);
  return {{"output", at::stack(candidates).amax(0)}};
}

// Here and in the sampler, -1 and 1 are the centres of the corner pixels.
NamedValues AffineGridReference(Arguments& a) {
  const int64_t height = a.Int("H", 0);
  const int64_t width = a.Int("W", 0);
  const Tensor x = at::linspace(-1, 1, width, at::kDouble).expand({height, width});
  const Tensor y = at::linspace(-1, 1, height, at::kDouble).unsqueeze(1).expand({height, width});
  const Tensor theta = a.Or("theta", at::zeros({a.Int("N", 0), 2, 3}));
  return {{"output", at::stack({x, y, x * 0 + 1}, -1).matmul(theta.mT().unsqueeze(1))}};
}

// [batch, row, column, pixel]: the share of each pixel along one axis in each sample.
Tensor TentWeights(const Tensor& coordinates, int64_t pixels) {
  const Tensor at_pixel = (coordinates.unsqueeze(-1) + 1) * (pixels - 1) / 2;
  return (1 - (at_pixel - at::linspace(0, pixels - 1, pixels, at::kDouble)).abs()).clamp_min(0);
}

NamedValues GridSampleReference(Arguments& a) {
  const Tensor input = a["input"];
  const Tensor across = TentWeights(a["grid"].select(-1, 0), input.size(3));
  const Tensor down = TentWeights(a["grid"].select(-1, 1), input.size(2));
  const Tensor shares = (down.unsqueeze(-1) * across.unsqueeze(-2)).flatten(3);
  return {{"output", shares.matmul(input.flatten(2).mT().unsqueeze(1)).permute({0, 3, 1, 2})}};
}

}  // namespace

void AddImageReferences(References& all) {
  all["convolution"] = ConvolutionReference;
  all["max_pool"] = MaxPoolReference;
  all["affine_grid"] = AffineGridReference;
  all["grid_sample"] = GridSampleReference;
}

}  // namespace torchcts
