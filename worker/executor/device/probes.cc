#include "worker/executor/device/probes.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/placement.h"

namespace torchcts {
namespace {

Operand SmallOperand(c10::IntArrayRef sizes, Dtype dtype) {
  Rng rng(0);
  return {RandomTensor(sizes, dtype, 0, 100, rng)};
}

void RoundTrip(const Operand& operand, c10::Device device) {
  const bool same = SameBits(ReadBack(Placed(operand, {device}).tensor()), operand.values);
  TORCH_CHECK(same, "a tensor copied to the device and back came back changed");
}

at::Tensor OnDevice(c10::Device device, Dtype dtype = at::kFloat) {
  return Placed(SmallOperand({2, 2}, dtype), {device}).tensor();
}

c10::Stream CurrentStream(c10::Device device) {
  return c10::impl::getDeviceGuardImpl(device.type())->getStream(device);
}

const std::pair<const char*, bool (*)(Operand&)> kViews[] = {
    {"offset view", [](Operand& operand) { return Offset(operand, 3); }},
    {"transposed view", Transpose},
    {"stepped view", Step},
    {"expanded view", [](Operand& operand) { return Expand(operand, 1); }}};

// Streams, events and pinned memory mean nothing on the CPU.
const std::pair<const char*, void (*)(c10::Device)> kCapabilities[] = {
    {"rng", [](c10::Device device) { OnDevice(device).uniform_(); }},
    {"sparse", [](c10::Device device) { OnDevice(c10::kCPU).to_sparse().to(device); }},
    {"fp8",
     [](c10::Device device) { at::empty({2}, at::device(device).dtype(at::kFloat8_e4m3fn)); }},
    {"device_generator", [](c10::Device device) { at::globalContext().defaultGenerator(device); }},
    {"pinned_memory",
     [](c10::Device device) {
       if (!device.is_cpu()) OnDevice(c10::kCPU).pin_memory();
     }},
    {"streams",
     [](c10::Device device) {
       if (!device.is_cpu()) CurrentStream(device).synchronize();
     }},
    {"events", [](c10::Device device) {
       if (!device.is_cpu()) c10::Event(device.type()).record(CurrentStream(device));
     }}};

}  // namespace

std::vector<Probe> RunProbes(const Device& device, const std::vector<Dtype>& dtypes,
                             const Settings& settings) {
  std::vector<Probe> probes;
  const auto probe = [&](const char* kind, std::string_view name, const auto& action) {
    probes.push_back({kind, std::string(name), Catch(action)});
  };
  for (const Dtype dtype : dtypes) {
    probe("dtype", DtypeName(dtype), [&] { RoundTrip(SmallOperand({2, 3}, dtype), device.get()); });
  }
  const bool has_float = dtypes.empty() || std::ranges::count(dtypes, at::kFloat) > 0;
  const Dtype dtype = has_float ? at::kFloat : dtypes.front();
  probe("transfer", "ranks 0 to 6", [&] {
    for (size_t rank = 0; rank <= 6; ++rank) {
      RoundTrip(SmallOperand(std::vector<int64_t>(rank, 2), dtype), device.get());
    }
  });
  for (const auto& view : kViews) {
    Operand operand = SmallOperand({2, 3, 4}, dtype);
    view.second(operand);
    probe("transfer", view.first, [&] { RoundTrip(operand, device.get()); });
  }
  for (const auto& capability : kCapabilities) {
    if (settings.Claims(capability.first)) {
      probe("capability", capability.first, [&] { capability.second(device.get()); });
    }
  }
  return probes;
}

}  // namespace torchcts
