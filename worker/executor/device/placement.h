// Puts an operand on a device, and reads it back. It asks the device only for allocation, plain
// copies and views, and never touches a data pointer there.
#pragma once

#include <ATen/core/Tensor.h>

#include <optional>
#include <string>

#include "worker/executor/calls/call.h"

namespace torchcts {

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
