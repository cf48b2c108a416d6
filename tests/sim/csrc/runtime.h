// What PyTorch asks of a device beside kernels: its name, guard, streams, hooks and generators.
#pragma once

#include <ATen/core/Generator.h>
#include <c10/core/Device.h>
#include <c10/core/Stream.h>

#include <cstdint>

namespace sim {

inline constexpr c10::DeviceType kSim = c10::DeviceType::PrivateUse1;

void RegisterRuntime();

// Of this thread.
c10::Device CurrentDevice();

c10::Stream CurrentStream(c10::Device device);

// The device with that index, or the current one for -1. Raises if there is no such device.
c10::Device DeviceAt(int64_t index);

at::Generator DefaultGenerator(c10::Device device);

// The CPU generator that holds a sim generator's state. Raises for another device's generator.
at::Generator HostGenerator(const at::Generator& generator);

}  // namespace sim
