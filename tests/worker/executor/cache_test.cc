// sim offers its cache through Python. This is the other way: PyTorch's allocator interface.
#include "worker/executor/device/cache.h"

#include <c10/core/CachingDeviceAllocator.h>
#include <gtest/gtest.h>

namespace torchcts {
namespace {

struct CountingAllocator final : c10::DeviceAllocator {
  c10::DataPtr allocate(size_t) override { return {}; }
  void copy_data(void*, const void*, size_t) const override {}
  bool initialized() override { return true; }
  void recordStream(const c10::DataPtr&, c10::Stream) override {}
  void resetAccumulatedStats(c10::DeviceIndex) override {}
  void resetPeakStats(c10::DeviceIndex) override {}

  void emptyCache(c10::MempoolId_t) override {
    ++emptied;
    TORCH_CHECK_NOT_IMPLEMENTED(!throws, "no cache here");
  }
  c10::CachingDeviceAllocator::DeviceStats getDeviceStats(c10::DeviceIndex) override {
    c10::CachingDeviceAllocator::DeviceStats stats;
    stats.reserved_bytes[0].current = reserved_mb << 20;
    return stats;
  }

  int64_t reserved_mb = 0;
  bool throws = false;
  int emptied = 0;
};

// How often the cache is emptied in two cases.
int TimesEmptied(const Settings& settings, int64_t reserved_mb, bool throws = false) {
  static CountingAllocator allocator;
  c10::SetAllocator(c10::DeviceType::FPGA, &allocator);
  allocator.reserved_mb = reserved_mb;
  allocator.throws = throws;
  allocator.emptied = 0;
  DeviceCache cache({c10::DeviceType::FPGA, 0});
  cache.Trim(settings);
  cache.Trim(settings);
  return allocator.emptied;
}

TEST(DeviceCache, EachModeEmptiesItWhenItSays) {
  EXPECT_EQ(TimesEmptied({.memory_mode = MemoryMode::kConservative}, 0), 2);
  EXPECT_EQ(TimesEmptied({.max_device_memory_mb = 1, .memory_mode = MemoryMode::kPerformance}, 9),
            0);
  EXPECT_EQ(TimesEmptied({.max_device_memory_mb = 100, .max_system_memory_mb = 10}, 80), 0);
  EXPECT_EQ(TimesEmptied({.max_device_memory_mb = 100}, 81), 2);
  EXPECT_EQ(TimesEmptied({.max_system_memory_mb = 100}, 81), 2);
  EXPECT_EQ(
      TimesEmptied(
          {.max_device_memory_mb = 100, .max_system_memory_mb = 10, .unified_memory = true}, 9),
      2);
  EXPECT_EQ(TimesEmptied({}, 9), 0);
}

TEST(DeviceCache, AnAllocatorThatThrowsIsAskedOnce) {
  EXPECT_EQ(TimesEmptied({.memory_mode = MemoryMode::kConservative}, 0, /*throws=*/true), 1);
}

}  // namespace
}  // namespace torchcts
