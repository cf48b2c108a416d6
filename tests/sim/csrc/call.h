// One call on its way to the CPU kernel, and the tools that faults bend it with.
#pragma once

#include <ATen/core/Generator.h>
#include <ATen/core/Tensor.h>
#include <c10/util/FunctionRef.h>

#include <string_view>
#include <utility>
#include <vector>

#include "host_view.h"
#include "kind.h"
#include "operator.h"

namespace sim {

using at::Tensor;
using Tensors = std::vector<Tensor>;
// Gives a stand-in for a tensor, or an undefined tensor to leave it as it is.
using Substitute = c10::function_ref<Tensor(const Tensor&)>;

// A fault copies the call, changes the copy and runs it. Copies share their tensors.
class Call {
 public:
  Call(const Operator& op, Stack arguments, at::Generator source)
      : args(std::move(arguments)), generator(std::move(source)), op_(&op) {}

  const Operator& op() const { return *op_; }

  // Runs the faults that lie further in, then the kernel.
  Stack Run() const& { return Call(*this).Run(); }
  Stack Run() &&;
  // Runs the first fault that wants sim tensors, if there is one.
  Outcome RunOnDevice();

  // The fault that is running.
  Fault& fault() const { return *op_->faults[entered_ - 1]; }
  // Whether the fault's parameter leaves this argument open to it.
  bool Selects(size_t argument) const;
  // The fault's parameter as a number.
  int64_t Number(int64_t usual) const;
  // The value that the fault was first given for `slot`, in a call with inputs of these shapes and
  // dtypes.
  c10::IValue FirstSeen(const std::string& slot, const c10::IValue& value) const;

  // The first argument with one of these names, or None.
  const c10::IValue& Get(std::string_view names) const;
  void Set(std::string_view names, c10::IValue value) {
    args[*op_->Find(names)] = std::move(value);
  }

  // Python numbers passed for tensors are not among them.
  Tensors Inputs() const;
  // The out= arguments, then those changed in place.
  Tensors Targets() const;
  // What a run wrote: the new tensors among `results`, then the targets.
  Tensors Outputs(const Stack& results) const;

  Stack args;
  // A CPU generator, for random operators.
  at::Generator generator;

 private:
  Outcome Enter(size_t position);
  Stack RunKernel();

  const Operator* op_;
  size_t entered_ = 0;
};

// Runs with stand-ins for the selected inputs, if there are any. What is written to a stand-in
// reaches the real tensor.
Outcome Misread(const Call& call, Substitute substitute);

template <Tensor (*kSubstitute)(const Tensor&)>
Outcome Reads(const Call& call) {
  return Misread(call, kSubstitute);
}

// Runs with stand-ins for the out= and in-place arguments, if there are any, and leaves it at that.
Outcome Miswrite(const Call& call, Substitute substitute);

// The outputs of a run that changes no argument: targets are copied, and `substitute` sees every
// tensor argument.
Tensors DryRun(const Call& call, Substitute substitute);
Tensors DryRun(const Call& call);

// Runs, so that errors, shapes and dtypes are CPU's, and overwrites the leading outputs with what
// `compute` gave beforehand. Not triggered if that is nothing, or raises.
Outcome Recompute(const Call& call, c10::function_ref<Tensors()> compute);

// Runs, then spoils one element of the first output.
Stack RunAndSpoil(const Call& call);

// Changes the last element by far more than any tolerance.
void SpoilLast(const Tensor& tensor);

// The 0-dim view of the last element, or of the one that many places after it in memory.
Tensor LastElement(const Tensor& tensor, int64_t beyond = 0);

// How many elements of its storage a tensor with these strides reaches over.
int64_t Span(at::IntArrayRef sizes, at::IntArrayRef strides);

// What a kernel sees that takes these for the tensor's strides and offset. Zero past its storage.
Tensor ReadAs(const Tensor& tensor, at::IntArrayRef strides, int64_t offset);

bool IsWrappedNumber(const Tensor& tensor);
bool IsExpanded(const Tensor& tensor);
// Neither contiguous nor expanded.
bool IsStrided(const Tensor& tensor);
bool IsChannelsLast(const Tensor& tensor);

// Whether the call has an input for which `test` holds.
bool AnyInput(const Call& call, c10::function_ref<bool(const Tensor&)> test);

// Whether any element is true.
inline bool Any(const Tensor& mask) { return mask.any().item<bool>(); }

}  // namespace sim
