// Faults that show in any call, and checks that are left out.
#include <ATen/native/CPUFallback.h>
#include <ATen/ops/zeros.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "call.h"

namespace sim {
namespace {

bool ReturnsNewTensor(const Operator& op) {
  return std::ranges::any_of(op.returns(), [](const c10::Argument& result) {
    return IsTensorArgument(result) && !IsTarget(result);
  });
}

bool HasValueToSpoil(const Operator& op) {
  return IsDeterministic(op) || op.Is("equal allclose _local_scalar_dense");
}

Outcome WrongValue(const Call& call) {
  Stack results = RunAndSpoil(call);
  if (!results.empty() && results[0].isScalar()) {
    const c10::Scalar value = results[0].toScalar();
    const bool zero = value.toComplexDouble() == 0.0;
    results[0] = value.isBoolean() ? c10::Scalar(zero) : c10::Scalar(zero ? 1 : 0);
  }
  return results;
}

Stack RunAndReplace(const Call& call, Substitute replace) {
  Stack results = call.Run();
  for (c10::IValue& result : results) MapTensors(result, replace);
  return results;
}

Outcome WrongDtype(const Call& call) {
  return RunAndReplace(call, [](const Tensor& result) {
    const bool single = result.dtype() == at::kFloat || result.dtype() == at::kComplexFloat;
    if (result.is_complex()) return result.to(single ? at::kComplexDouble : at::kComplexFloat);
    return result.to(single ? at::kDouble : at::kFloat);
  });
}

Outcome WrongShape(const Call& call) {
  return RunAndReplace(call, [](const Tensor& result) { return result.unsqueeze(0); });
}

Outcome Missing(const Call& call) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, "aten::", call.op().name, " is not implemented on sim");
}

Outcome Raise(const Call& call) {
  TORCH_CHECK(false, "sim: the kernel for aten::", call.op().name, " failed to launch");
}

void Announce(const Call& call) {
  std::fprintf(stderr, "sim: %s in aten::%s\n", std::string(call.fault().kind.name).c_str(),
               call.op().name.c_str());
}

Outcome Segfault(const Call& call) {
  Announce(call);
  // Twice, for a handler that restores the default action and returns to the faulting instruction.
  std::raise(SIGSEGV);
  std::raise(SIGSEGV);
  std::abort();
}

Outcome Abort(const Call& call) {
  Announce(call);
  std::abort();
}

Outcome Hang(const Call& call) {
  Announce(call);
  while (true) pause();
}

// cpu_fallback itself needs copies and allocation, and cannot make a view.
bool CanFallBack(const Operator& op) {
  return Computes(op) && HasInput(op) && !op.host_kernel && !op.Is("copy _to_copy clone *_like");
}

Outcome Fallback(const Call& call) {
  Stack stack = call.args;
  if (call.op().generator_argument) stack[*call.op().generator_argument] = call.generator;
  at::native::cpu_fallback(call.op().handle, &stack);
  return stack;
}

// A lone tensor can only be of a dtype that CPU lacks, which a device is free to accept.
bool HasPrecondition(const Operator& op) {
  return Computes(op) && std::ranges::all_of(op.returns(), IsTensorArgument) &&
         (std::ranges::count_if(op.arguments(), IsTensorArgument) > 1 ||
          std::ranges::any_of(op.arguments(), IsDim));
}

// Nullopt if the kernel raised.
Outcome TryToRun(const Call& call) {
  try {
    return call.Run();
  } catch (const c10::NotImplementedError&) {
    throw;
  } catch (const c10::Error&) {
    return std::nullopt;
  }
}

bool CpuAccepts(const Call& call) {
  try {
    DryRun(call);
    return true;
  } catch (const c10::Error&) {
    return false;
  }
}

Outcome MissingCheck(const Call& call) {
  if (Outcome results = TryToRun(call)) return results;
  Stack results;
  for (const c10::Argument& result : call.op().returns()) {
    const bool list = KindOf(result) == c10::TypeKind::ListType;
    results.push_back(list ? c10::IValue(Tensors{}) : c10::IValue(at::zeros({1})));
  }
  return results;
}

bool IsPosition(const c10::Argument& argument) {
  return IsInput(argument) && !IsTarget(argument) && Among(argument.name(), "index indices");
}

bool ChecksPositions(const Operator& op) {
  return ReadsValues(op) && !op.Is("*backward* _unsafe_*");
}

Outcome UncheckedIndex(const Call& call) {
  if (CpuAccepts(call)) return std::nullopt;
  Call clamped = call;
  MapTensors(clamped.args[*call.op().Find("index indices")],
             [](const Tensor& index) { return index.new_zeros(index.sizes()); });
  return CpuAccepts(clamped) ? Outcome(clamped.Run()) : std::nullopt;
}

constexpr Kind kBasicFaults[] = {
    {"wrong_value", WrongValue, HasValueToSpoil},
    {"wrong_dtype", WrongDtype, ReturnsNewTensor},
    {"wrong_shape", WrongShape, ReturnsNewTensor},
    {"missing", Missing, Always},
    {"raise", Raise, Always},
    {"segfault", Segfault, Always},
    {"abort", Abort, Always},
    {"hang", Hang, Always},
    {.name = "fallback", .run = Fallback, .fits = CanFallBack, .on_device = true},
    {"missing_check", MissingCheck, HasPrecondition},
    {"unchecked_index", UncheckedIndex, ChecksPositions, ArgumentNames<IsPosition>},
};

}  // namespace

std::span<const Kind> BasicFaults() { return kBasicFaults; }

}  // namespace sim
