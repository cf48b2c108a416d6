// Puts an operand on a device, and reads it back. It asks the device only for allocation, plain
// copies and views, and never touches a data pointer there.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "worker/executor/calls/call.h"

namespace torchcts {

// The axes that take up room, outermost first.
std::vector<int64_t> AxesByStride(c10::IntArrayRef sizes, const Layout& layout);
// Elements from the offset to the end of the last whole row.
int64_t Span(c10::IntArrayRef sizes, const Layout& layout);
// The bytes behind an operand's lazy bits; and, as it is its own inverse, the reverse.
at::Tensor ApplyBits(at::Tensor values, bool conj, bool neg);

// Its base is mostly gap, and too large to be made on the host.
bool IsVast(const Operand& operand);
// The flat base of an operand that has a layout and is not vast, as it is sent to the device.
at::Tensor ImageOf(const Call& call, int operand);

// A layout as a part of a packed array.
struct Nesting {
  // As AxesByStride().
  std::vector<int64_t> axes;
  // The array: an extent for each of those, and then the innermost step.
  std::vector<int64_t> padded;
  // The permutation that puts them back.
  std::vector<int64_t> order;
  // The sizes, with 1 for an expanded axis.
  std::vector<int64_t> distinct;
};
// Nullopt if rows overlap, or pass the end of a base of that length.
std::optional<Nesting> NestingOf(c10::IntArrayRef sizes, const Layout& layout, int64_t length);

// A view of a flat tensor, made as users make one wherever that is possible: tiled and lazy
// devices lack as_strided.
at::Tensor ViewOf(const at::Tensor& base, c10::IntArrayRef sizes, const Layout& layout);

// A contiguous CPU copy.
at::Tensor ReadBack(const at::Tensor& tensor);

// Values that no sample holds. `flavour` 0 and 1 differ in every element.
at::Tensor Poison(c10::IntArrayRef sizes, Dtype dtype, int flavour);

// What the operand takes on a device, with the gaps and guards of its layout.
size_t PlacedBytes(const Operand& operand);

class Placed {
 public:
  struct How {
    c10::Device device;
    bool keep_layout = true;
    bool written = false;
    bool is_index = false;
    int flavour = 0;
  };
  Placed(const Operand& operand, const How& how);

  const at::Tensor& tensor() const { return tensor_; }

  struct Contents {
    // For a written operand: its values now.
    at::Tensor values;
    // Elements that changed though the call had no right to write them.
    int64_t changed_inside = 0;
    int64_t changed_outside = 0;
    bool reshaped = false;
  };
  Contents Inspect() const;

 private:
  const Operand& operand_;
  bool written_;
  at::Tensor tensor_;
  // As placed, for telling whether the call changed them.
  std::vector<int64_t> strides_;
  int64_t offset_ = 0;
  // For an operand with a layout: the base on the device, and what was sent to it.
  at::Tensor base_;
  at::Tensor image_;
};

}  // namespace torchcts
