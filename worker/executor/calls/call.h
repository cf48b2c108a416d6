// A test as data: an overload and its arguments. Tensors are never changed in place, so copying
// a call is cheap and safe.
#pragma once

#include <ATen/core/Tensor.h>
#include <ATen/core/ivalue.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "worker/executor/base/dtypes.h"
#include "worker/executor/calls/operator.h"

namespace torchcts {

// Where an operand's elements lie in a larger base.
struct Layout {
  std::vector<int64_t> strides;
  int64_t offset = 0;
  // The base, flat, where it was recorded. Otherwise the base is poison around the values.
  at::Tensor storage;
};

// One tensor. Several arguments may name it.
struct Operand {
  // On CPU and contiguous. Equal along any axis whose stride in `layout` is 0.
  at::Tensor values;
  // The first parameter that names it.
  int param = 0;
  // Unset: a tensor of its own, contiguous and at offset 0.
  std::optional<Layout> layout;
  // Passed as a view with this lazy bit set.
  bool conj = false;
  bool neg = false;
  // Stays on the CPU.
  bool on_host = false;

  bool IsPlain() const { return !layout && !conj && !neg; }
  // Replaces the values, and drops a layout that may not fit them.
  void Set(const at::Tensor& new_values);
};

struct Argument {
  // For a tensor parameter: None, or a Python number that stands for a tensor.
  c10::IValue value;
  // For a tensor parameter: places in Call::operands, with -1 for None in a list.
  std::vector<int> operands;
};

struct Call {
  const Operator* op = nullptr;
  // One for each of op->params. A device argument that is set means the device under test.
  std::vector<Argument> args;
  std::vector<Operand> operands;
  // For an out= overload: the form whose results give the targets their shapes and dtypes.
  const Operator* functional = nullptr;
  // For a factory's out= overload: the dtype argument that it lacks.
  std::optional<Dtype> target_dtype;
  // Its device argument means the CPU.
  bool to_host = false;

  const Param& ParamOf(const Operand& operand) const { return op->params[operand.param]; }
  bool IsWritten(int operand) const;
  // Inputs whose values a variation may change: not indices, structure or out= targets.
  bool IsData(int operand) const;
  std::vector<int> DataOperands() const;
  // "self", or "tensors[2]".
  std::string OperandName(int operand) const;
  // None if the overload has no such parameter.
  c10::IValue Value(std::string_view param) const;
  // The first tensor of that argument, or null.
  const Operand* Tensor(std::string_view param) const;
  bool HasLayouts() const;

  // Adds an operand to the end of an argument, and returns its place.
  int Append(int param, Operand operand);
  // Forgets operands that no argument names any more, and renumbers the rest.
  void DropUnusedOperands();
};

struct Sample {
  // Unique within its subject: "s12", or "s12.1" for the second call of a sample.
  std::string name;
  Call call;
  // Set for a model's call, whose tensors may be large: `call` has its values only if it is varied.
  std::function<Call()> make;
  // Set for one that stands for its backward pass: the operands to differentiate.
  std::vector<int> differentiate;
};

// "aten::add.Tensor(self=float32[2, 3], other=float32[3], alpha=2)". Defaults are left out.
std::string Describe(const Call& call);
// "[2, 3], [3]"
std::string DescribeShapes(const Call& call);
// An argument that is no tensor, as Python would write it.
std::string DescribeValue(const Param& param, const c10::IValue& value);
bool IsDefault(const Param& param, const c10::IValue& value);

}  // namespace torchcts
