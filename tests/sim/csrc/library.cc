// Sets sim up when the library is loaded, and gives Python its controls as torch.ops.torchcts_sim.
#include <ATen/core/Tensor.h>
#include <torch/library.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <string>
#include <vector>

#include "allocator.h"
#include "device_kernels.h"
#include "runtime.h"
#include "runtime_faults.h"
#include "settings.h"

namespace sim {
namespace {

using Strings = std::vector<std::string>;

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

// Returns what is wrong with the environment, if anything. A library cannot make its own dlopen
// fail, so it then says why and registers no device.
std::string Load() {
  try {
    Configure(Environment("TORCHCTS_SIM_FAULTS"), Environment("TORCHCTS_SIM_LEGAL"));
  } catch (const c10::ValueError& error) {
    std::string message = c10::str("TORCHCTS_SIM_FAULTS or TORCHCTS_SIM_LEGAL is wrong: ",
                                   error.what_without_backtrace());
    std::fprintf(stderr, "%s\n", message.c_str());
    return message;
  }
  RegisterRuntime();
  RegisterAttentionChoice();
  return "";
}

const std::string load_error = Load();

Strings DescribeKinds(bool legal) {
  Strings rows;
  const auto add = [&](const Kind& kind) { rows.push_back(c10::str(kind.name, " ", kind.dtypes)); };
  if (legal) {
    for (const Kind& kind : LegalDifferences()) add(kind);
  } else {
    for (const Kind* kind : FaultKinds()) add(*kind);
  }
  return rows;
}

template <typename Action>
auto WithGenerator(int64_t device, Action action) {
  at::Generator generator = DefaultGenerator(DeviceAt(device));
  const std::lock_guard lock(generator.mutex());
  return action(generator);
}

void SetSeed(int64_t device, int64_t seed) {
  WithGenerator(device, [&](at::Generator& generator) { generator.set_current_seed(seed); });
}

at::Tensor GetRngState(int64_t device) {
  return WithGenerator(device, [](at::Generator& generator) { return generator.get_state(); });
}

void SetRngState(int64_t device, const at::Tensor& state) {
  if (HasRuntimeFault("rng_state_ignored")) return;
  WithGenerator(device, [&](at::Generator& generator) { generator.set_state(state); });
}

std::vector<int64_t> MemoryFigures(int64_t device) {
  const MemoryStats stats = GetMemoryStats(DeviceAt(device).index());
  return {stats.allocated, stats.peak, stats.cached};
}

TORCH_LIBRARY(torchcts_sim, library) {
  library.def("load_error", [] { return load_error; });
  library.def("configure",
              [](std::string_view faults, std::string_view legal) { Configure(faults, legal); });
  library.def("resolve", &Resolve);
  library.def("kinds", &DescribeKinds);
  library.def("trigger_count", &TriggerCount);
  library.def("has_runtime_fault", &HasRuntimeFault);
  library.def("device_count", [] { return int64_t{kDeviceCount}; });
  library.def("set_seed", &SetSeed);
  library.def("get_rng_state", &GetRngState);
  library.def("set_rng_state", &SetRngState);
  library.def("memory", &MemoryFigures);
  library.def("reset_peak", [](int64_t device) { ResetPeakMemory(DeviceAt(device).index()); });
  library.def("empty_cache", &EmptyCache);
}

}  // namespace
}  // namespace sim
