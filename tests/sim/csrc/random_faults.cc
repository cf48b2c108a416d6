// Faults in random operators: their state, and what they draw.
#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/arange.h>

#include <algorithm>

#include "call.h"
#include "runtime.h"

namespace sim {
namespace {

bool Draws(const Operator& op) { return op.random && Computes(op); }

bool TakesGenerator(const Operator& op) { return Draws(op) && op.generator_argument; }

Outcome RunWithGenerator(Call call, at::Generator generator) {
  call.generator = std::move(generator);
  return std::move(call).Run();
}

Outcome IgnoresSeed(const Call& call) {
  static const auto* own = new at::Generator(at::detail::createCPUGenerator());
  return RunWithGenerator(call, *own);
}

Outcome IgnoresGenerator(const Call& call) {
  if (call.Get("generator").isNone()) return std::nullopt;
  return RunWithGenerator(call, HostGenerator(DefaultGenerator(CurrentDevice())));
}

// The generator's state is not advanced.
Outcome RandomRepeats(const Call& call) { return RunWithGenerator(call, call.generator.clone()); }

// Every block of threads starts at the same place in the stream.
Outcome RandomPeriod(const Call& call) {
  Stack results = call.Run();
  const Tensor output = call.Outputs(results)[0];
  const Tensor positions = at::arange(output.numel()).remainder(call.Number(256));
  output.copy_(output.flatten().index_select(0, positions).view(output.sizes()));
  return results;
}

// A quarter of the elements are the greater of two draws.
Outcome RandomBiased(const Call& call) {
  return Recompute(call, [&]() -> Tensors {
    const Tensor first = DryRun(call)[0].flatten(), second = DryRun(call)[0].flatten();
    const Tensor favoured = at::arange(first.numel()).remainder(4).eq(0);
    return {first.maximum(second).where(favoured, first)};
  });
}

bool HasUpperBound(const Operator& op) { return Draws(op) && op.Has("to high"); }

// Integers take in their upper bound, and reals reach a twentieth too far.
Outcome RandomRange(const Call& call) {
  const c10::IValue& bound = call.Get("to high");
  Call wider = call;
  if (bound.isInt()) {
    wider.Set("to high", bound.toInt() + 1);
  } else if (bound.isTensor()) {
    wider.Set("high", bound.toTensor().add(1));
  } else if (bound.isDouble()) {
    wider.Set("to", bound.toDouble() + (bound.toDouble() - call.Get("from").toDouble()) / 20);
  } else {
    return std::nullopt;
  }
  return wider.Run();
}

constexpr std::string_view kSpreads = "std sigma lambd";

bool HasSpread(const Operator& op) { return Draws(op) && op.Has(kSpreads); }

Outcome RandomSpread(const Call& call) {
  const c10::IValue& spread = call.Get(kSpreads);
  Call wider = call;
  wider.Set(kSpreads, spread.isTensor() ? c10::IValue(spread.toTensor().mul(1.1))
                                        : c10::IValue(spread.toDouble() * 1.1));
  return wider.Run();
}

// The highest hundredth is cut off, as by a transform of too few random bits.
Outcome RandomTail(const Call& call) {
  Stack results = call.Run();
  const Tensor output = call.Outputs(results)[0];
  if (const int64_t cut = output.numel() / 100; cut > 0 && output.is_floating_point()) {
    output.clamp_max_(std::get<0>(output.flatten().kthvalue(output.numel() - cut)));
  }
  return results;
}

constexpr Kind kRandomFaults[] = {
    {"ignores_seed", IgnoresSeed, Draws},
    {"ignores_generator", IgnoresGenerator, TakesGenerator},
    {"random_repeats", RandomRepeats, Draws},
    {"random_period", RandomPeriod, Draws, Numbers<256, 1024>},
    {"random_biased", RandomBiased, Draws},
    {"random_range", RandomRange, HasUpperBound},
    {"random_spread", RandomSpread, HasSpread},
    {"random_tail", RandomTail, HasSpread},
};

}  // namespace

std::span<const Kind> RandomFaults() { return kRandomFaults; }

}  // namespace sim
