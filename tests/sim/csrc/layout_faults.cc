// Faults in finding a tensor's elements: offsets, strides, broadcasting and lazy bits.
#include <ATen/ExpandUtils.h>
#include <c10/util/strides.h>

#include <algorithm>

#include "call.h"

namespace sim {
namespace {

Tensor AsContiguous(const Tensor& tensor) {
  return ReadAs(tensor, c10::contiguous_strides(tensor.sizes()), tensor.storage_offset());
}

Tensor WithoutOffset(const Tensor& tensor) {
  return tensor.storage_offset() == 0 ? Tensor() : ReadAs(tensor, tensor.strides(), 0);
}

// As a load of four elements does that takes its address to be aligned.
Tensor Aligned(const Tensor& tensor) {
  const int64_t excess = tensor.storage_offset() % 4;
  return excess == 0 ? Tensor()
                     : ReadAs(tensor, tensor.strides(), tensor.storage_offset() - excess);
}

Tensor WithoutStrides(const Tensor& tensor) {
  return IsStrided(tensor) ? AsContiguous(tensor) : Tensor();
}

Tensor WithoutGaps(const Tensor& tensor) {
  return tensor.is_non_overlapping_and_dense() ? Tensor() : WithoutStrides(tensor);
}

Tensor WithoutExpansion(const Tensor& tensor) {
  return IsExpanded(tensor) ? AsContiguous(tensor) : Tensor();
}

Tensor AsChannelsFirst(const Tensor& tensor) {
  return IsChannelsLast(tensor) ? AsContiguous(tensor) : Tensor();
}

Tensor WithoutConjBit(const Tensor& tensor) { return tensor.is_conj() ? tensor.conj() : Tensor(); }

Tensor WithoutNegBit(const Tensor& tensor) {
  return tensor.is_neg() ? tensor._neg_view() : Tensor();
}

// For every other operator the dispatcher resolves the bit before a device sees it.
template <c10::DispatchKey kBit>
bool SeesLazyBit(const Operator& op) {
  return ReadsValues(op) && op.handle.hasKernelForDispatchKey(kBit);
}

template <Tensor (*kSubstitute)(const Tensor&)>
Outcome Writes(const Call& call) {
  return Miswrite(call, kSubstitute);
}

bool Broadcasts(const Operator& op) {
  return CombinesElements(op) && !op.name.starts_with("_foreach_") && !op.Is("*_backward");
}

// Indexes a smaller input modulo its length, which is right only for leading broadcast axes.
Outcome BroadcastByModulo(const Call& call) {
  std::vector<int64_t> shape;
  for (const Tensor& input : call.Inputs()) {
    if (!at::are_expandable(shape, input.sizes())) return std::nullopt;
    shape = at::infer_size(shape, input.sizes());
  }
  const int64_t count = c10::multiply_integers(shape);
  return Misread(call, [&](const Tensor& input) {
    at::IntArrayRef own = input.sizes();
    while (!own.empty() && own.front() == 1) own = own.slice(1);
    if (count == 0 || own == at::IntArrayRef(shape).slice(shape.size() - own.size())) {
      return Tensor();
    }
    return input.flatten().repeat({count / input.numel()}).view(shape);
  });
}

// A compiled kernel is cached by shape and dtype, with the strides of its first call built in.
Outcome StaleStrides(const Call& call) {
  int position = 0;
  return Misread(call, [&](const Tensor& input) {
    const std::vector<int64_t> strides =
        call.FirstSeen(std::to_string(position++), input.strides().vec()).toIntVector();
    return input.strides() == strides ? Tensor() : ReadAs(input, strides, input.storage_offset());
  });
}

constexpr Kind kLayoutFaults[] = {
    {"input_offset", Reads<WithoutOffset>, ReadsValues, InputNames},
    {"misaligned_input", Reads<Aligned>, ReadsValues, InputNames},
    {"output_offset", Writes<WithoutOffset>, WritesTarget},
    {"input_strides", Reads<WithoutStrides>, ReadsValues, ArrayNames},
    {"gapped_input", Reads<WithoutGaps>, ReadsValues, ArrayNames},
    {"expanded_input", Reads<WithoutExpansion>, ReadsValues, ReadOnlyArrayNames},
    {"channels_last", Reads<AsChannelsFirst>, TakesImages, ImageNames},
    {"output_strides", Writes<WithoutStrides>, WritesArray},
    {"partial_broadcast", BroadcastByModulo, Broadcasts},
    {"stale_strides", StaleStrides, ReadsValues, ArrayNames},
    {"conj_bit", Reads<WithoutConjBit>, SeesLazyBit<c10::DispatchKey::Conjugate>, ValueNames,
     "complex64 complex128"},
    {"neg_bit", Reads<WithoutNegBit>, SeesLazyBit<c10::DispatchKey::Negative>, ValueNames},
};

}  // namespace

std::span<const Kind> LayoutFaults() { return kLayoutFaults; }

}  // namespace sim
