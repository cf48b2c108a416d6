// Runs a trial on one side, through the dispatcher's boxed interface.
#pragma once

#include <ATen/core/Generator.h>

#include <optional>
#include <vector>

#include "worker/executor/device/device.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

struct Side {
  // Null: the CPU, as the reference.
  const Device* device = nullptr;
  // The reference takes plain contiguous inputs, unless the operator's meaning depends on them.
  bool keep_layouts = false;
  // Which poison lies around the inputs and in fresh memory: 0 or 1.
  int flavour = 0;
  // Blocks of these outputs' sizes are poisoned and freed first, since fresh memory is zero.
  const Outcome* expected = nullptr;
  // Passed to an operator that takes one.
  std::optional<at::Generator> generator;
  // Only place the operands and read them back.
  bool skip_call = false;
  bool with_traceback = false;
  // Gets the calls that are made once the operands are placed.
  std::vector<Call>* calls = nullptr;
};

Outcome Execute(const Trial& trial, const Side& side);

// Whether CPU runs the call without raising.
bool CpuAccepts(const Call& call);

// Gives an out= call its targets: poison, in the shapes and dtypes of the functional form's
// results. False if CPU raises. Any other call is left as it is.
bool SizeTargets(Trial& trial);

// The inputs that autograd can differentiate the call by.
std::vector<int> DifferentiableOperands(const Trial& trial);

}  // namespace torchcts
