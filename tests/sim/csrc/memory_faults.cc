// Faults in which memory is touched: too much, too little, or the wrong tensor's.
#include <ATen/EmptyTensor.h>

#include <algorithm>

#include "allocator.h"
#include "call.h"

namespace sim {
namespace {

// The element that follows a tensor in its storage, if there is one.
Tensor Neighbour(const Tensor& tensor) {
  const int64_t end = tensor.storage_offset() + Span(tensor.sizes(), tensor.strides());
  const bool stored = (end + 1) * tensor.itemsize() <= tensor.storage().nbytes();
  return tensor.numel() > 0 && stored ? LastElement(tensor, 1) : Tensor();
}

Outcome StrayWrite(const Call& call) {
  const Tensors targets = call.Targets();
  if (targets.empty() || !Neighbour(targets[0]).defined()) return std::nullopt;
  Stack results = call.Run();
  if (const Tensor neighbour = Neighbour(targets[0]); neighbour.defined()) {
    neighbour.copy_(LastElement(targets[0]));
  }
  return results;
}

// The last load takes in one element too many, which does no harm while that is zero.
Tensor WithNeighbour(const Tensor& input) {
  const Tensor neighbour = Neighbour(input);
  if (!neighbour.defined() || !neighbour.is_nonzero()) return {};
  Tensor read = input.clone();
  LastElement(read).copy_(neighbour);
  return read;
}

// Uses an input as scratch space.
Outcome InputChanged(const Call& call) {
  Stack results = call.Run();
  for (size_t i = 0; i < call.args.size(); ++i) {
    const c10::Argument& argument = call.op().arguments()[i];
    if (!IsInput(argument) || IsTarget(argument) || !call.Selects(i)) continue;
    ForEachTensor(call.args[i], [](const Tensor& input) {
      if (input.numel() > 0 && !input._is_zerotensor()) SpoilLast(input);
    });
  }
  return results;
}

bool IsReadOnly(const c10::Argument& argument) { return IsInput(argument) && !IsTarget(argument); }

bool FillsNewMemory(const Operator& op) {
  return IsDeterministic(op) && (HasOut(op) || !HasTarget(op));
}

// Runs, and lets `revert` put back into the first output what its memory held before.
Stack RunAndRevert(const Call& call, c10::function_ref<void(const Tensor&, const Tensor&)> revert) {
  const Tensors targets = call.Targets();
  Tensor before = targets.empty() ? Tensor() : targets[0].clone();
  Stack results = call.Run();
  const Tensors outputs = call.Outputs(results);
  if (outputs.empty() || outputs[0].numel() == 0) return results;
  const Tensor& output = outputs[0];
  if (!before.defined() || before.sizes() != output.sizes()) {
    // The block that the result is about to get.
    before = at::detail::empty_generic(output.sizes(), HostFacingAllocator(),
                                       c10::DispatchKeySet(c10::DispatchKey::CPU),
                                       output.scalar_type(), std::nullopt);
    if (before.dtype() == at::kBool) before = before.view(at::kByte).ne(0);
  }
  revert(output, before);
  return results;
}

Outcome UnwrittenOutput(const Call& call) {
  return RunAndRevert(call, [](const Tensor& output, const Tensor& before) {
    LastElement(output).copy_(LastElement(before));
  });
}

// Relies on memory that is zero already.
Outcome UnwrittenZeros(const Call& call) {
  return RunAndRevert(call, [](const Tensor& output, const Tensor& before) {
    if (c10::isBarebonesUnsignedType(output.scalar_type())) return;  // CPU's `where` lacks them.
    output.copy_(before.where(output.eq(0), output));
  });
}

// Computes result + 0 * out.
Outcome ReadsOut(const Call& call) {
  const Tensors targets = call.Targets();
  if (targets.empty() || !Any(targets[0].isfinite().logical_not())) return std::nullopt;
  const Tensor zero_or_nan = targets[0].mul(0);
  Stack results = call.Run();
  if (targets[0].sizes() == zero_or_nan.sizes()) targets[0].add_(zero_or_nan);
  return results;
}

bool ComputesOut(const Operator& op) { return Computes(op) && HasOut(op); }

bool ComputesFloatsOut(const Operator& op) {
  return ComputesOut(op) &&
         !op.Is("nonzero* argmax argmin bucketize searchsorted _convert_indices_*");
}

// Resizes an out= argument only if it is empty.
Outcome OutNotResized(const Call& call) {
  const Tensors targets = call.Targets();
  if (targets.empty() || targets[0].numel() == 0) return std::nullopt;
  const Tensors right = DryRun(call);
  if (right[0].sizes() == targets[0].sizes()) return std::nullopt;
  return Miswrite(call, [](const Tensor& target) { return target.clone(); });
}

bool IsResize(const Operator& op) {
  return op.Is("resize resize_as") && op.name.find("_.") != std::string::npos;
}

Outcome ResizeLosesData(const Call& call) {
  const Tensor& self = call.args[0].toTensor();
  const size_t before = self.storage().nbytes();
  Stack results = call.Run();
  if (self.storage().nbytes() > before) self.zero_();
  return results;
}

Outcome ViewCopied(const Call& call) {
  Stack results = call.Run();
  MapTensors(results[0], [](const Tensor& view) { return view.clone(); });
  return results;
}

bool CanDoNothing(const Operator& op) {
  return ReadsValues(op) && !HasTarget(op) &&
         op.Is(
             "clone _to_copy alias_copy view_copy expand_copy permute_copy slice_copy t_copy "
             "transpose_copy squeeze_copy narrow_copy flip roll rot90 repeat cat "
             "constant_pad_nd reflection_pad2d replication_pad2d add sub mul div pow abs ceil "
             "floor round trunc "
             "clamp clamp_min clamp_max relu nan_to_num masked_fill tril triu cumsum "
             "upsample_nearest1d upsample_nearest2d upsample_bilinear2d _adaptive_avg_pool2d");
}

// A shortcut that returns the input itself where there is nothing to do.
Outcome CopyAliased(const Call& call) {
  Stack results = call.Run();
  const Tensors inputs = call.Inputs();
  size_t member = 0;
  MapTensors(results[0], [&](const Tensor& result) {
    const Tensor& input = member < inputs.size() ? inputs[member++] : result;
    return input.dtype() == result.dtype() && input.equal(result) ? input.alias() : result;
  });
  return results;
}

bool MayWriteOverInput(const Operator& op) {
  return ReadsValues(op) && IsPointwise(op) && HasTarget(op) &&
         !Among(op.name, "_foreach_add_.Tensor _foreach_mul_.Tensor _foreach_div_.Tensor") &&
         std::ranges::any_of(op.arguments(), IsReadOnly);
}

// Clears its target first, so an input that is the same memory is gone before it is read.
Outcome AliasedOut(const Call& call) {
  const Tensors targets = call.Targets();
  return Misread(call, [&](const Tensor& input) {
    const auto same = [&](const Tensor& other) { return other.is_set_to(input); };
    const bool twice = HasOut(call.op()) || std::ranges::count_if(call.Inputs(), same) > 1;
    return twice && std::ranges::any_of(targets, same) ? input.new_zeros(input.sizes()) : Tensor();
  });
}

constexpr Kind kMemoryFaults[] = {
    {"stray_write", StrayWrite, WritesTarget},
    {"stray_read", Reads<WithNeighbour>, ReadsValues, InputNames},
    {"input_changed", InputChanged, Computes, ArgumentNames<IsReadOnly>},
    {"unwritten_output", UnwrittenOutput, FillsNewMemory},
    {"unwritten_zeros", UnwrittenZeros, FillsNewMemory},
    {"reads_out", ReadsOut, ComputesFloatsOut, nullptr, kFloats},
    {"out_not_resized", OutNotResized, ComputesOut},
    {"resize_loses_data", ResizeLosesData, IsResize},
    {"view_copied", ViewCopied, IsView},
    {"copy_aliased", CopyAliased, CanDoNothing},
    {"aliased_out", AliasedOut, MayWriteOverInput},
};

}  // namespace

std::span<const Kind> MemoryFaults() { return kMemoryFaults; }

}  // namespace sim
