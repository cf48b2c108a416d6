#include "worker/executor/device/probes.h"

#include <ATen/Context.h>
#include <ATen/ops/empty.h>
#include <c10/core/Event.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>

#include <nlohmann/json.hpp>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/tensors.h"
#include "worker/executor/base/text.h"
#include "worker/executor/calls/layouts.h"
#include "worker/executor/device/placement.h"
#include "worker/executor/device/python_bridge.h"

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

// Any device that can copy bytes holds any dtype, so this asks for a kernel too.
void Compute(Dtype dtype, c10::Device device) {
  const Operand operand = {Cast(TensorOf({0, 1, 2, 3}), dtype)};
  const at::Tensor placed = Placed(operand, {device}).tensor();
  const bool same = SameBits(ReadBack(placed.mul(placed)), operand.values.mul(operand.values));
  TORCH_CHECK(same, "a product of small whole numbers is wrong");
}

void TryInPython(const std::string& statements, c10::Device device) {
  const bool worked =
      RunInPython(Cat("device = torch.device('", device.str(), "')\n",
                      Table("probes").at("setup").get<std::string>(), '\n', statements));
  TORCH_CHECK(worked, "this raised: ", statements);
}

}  // namespace

std::vector<Probe> RunProbes(const Device& device, const ProbeRequest& request,
                             const Settings& settings, Progress& progress) {
  const std::vector<Dtype>& dtypes = request.dtypes;
  std::vector<Probe> probes;
  progress.BeginCase("");
  const auto probe = [&](const char* kind, std::string_view name, const auto& action) {
    const std::string trial = Cat(kind, ' ', name);
    if (std::ranges::count(request.skip, trial) > 0) return;
    progress.BeginTrial(trial);
    probes.push_back({kind, std::string(name), Catch(action)});
  };
  for (const Dtype dtype : dtypes) {
    probe("dtype", DtypeName(dtype), [&] {
      RoundTrip(SmallOperand({2, 3}, dtype), device.get());
      if (request.thorough) Compute(dtype, device.get());
    });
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
  const auto& in_python = Table("probes").at("capabilities");
  for (const auto& capability : kCapabilities) {
    // Where both have a try, Python's asks for more.
    if (request.thorough ? !in_python.contains(capability.first)
                         : settings.Claims(capability.first)) {
      probe("capability", capability.first, [&] { capability.second(device.get()); });
    }
  }
  for (const auto& row : in_python.items()) {
    if (!request.thorough) break;
    probe("capability", row.key(), [&] { TryInPython(row.value(), device.get()); });
  }
  progress.Enter(TrialStage::kIdle);
  return probes;
}

}  // namespace torchcts
