// The memory of the sim devices.
#pragma once

#include <c10/core/Allocator.h>

#include <cstdint>

namespace sim {

inline constexpr c10::DeviceIndex kDeviceCount = 2;

// Allocates on the current device. Memory is zero when it is new, and keeps its old contents when
// a freed block is reused, the last freed first. Thread-safe.
c10::Allocator* DeviceAllocator();

// The same memory, labelled as the CPU's: what a CPU kernel gets when it grows a sim tensor.
c10::Allocator* HostFacingAllocator();

c10::Allocator* PinnedAllocator();
bool IsPinned(const void* data);

// In bytes.
struct MemoryStats {
  int64_t allocated = 0;
  int64_t peak = 0;
  int64_t cached = 0;
};

MemoryStats GetMemoryStats(c10::DeviceIndex device);
void ResetPeakMemory(c10::DeviceIndex device);
void EmptyCache();

}  // namespace sim
