#include "worker/executor/device/cache.h"

#include <c10/core/CachingDeviceAllocator.h>

#include <algorithm>
#include <utility>

#include "worker/executor/base/text.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/python_bridge.h"
#include "worker/executor/versions.h"

namespace torchcts {
namespace {

// As a threshold, it has the cache emptied with no look at its size.
constexpr int64_t kAlways = -1;

// MPS has another name for what its allocator holds.
constexpr char kTrimInPython[] = R"(
def _torchcts_trim(kind, index, threshold, failed=set()):
    import warnings
    if threshold in failed:
        return
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            module = getattr(torch, kind)
            if threshold >= 0:
                reserved = getattr(module, "memory_reserved", None)
                if (reserved(index) if reserved else module.driver_allocated_memory()) <= threshold:
                    return
            module.empty_cache()
    except BaseException:
        failed.add(threshold)
)";

// The bytes that the allocator may hold after a case. Unset: any number.
std::optional<int64_t> CacheThreshold(const Settings& settings) {
  if (settings.memory_mode == MemoryMode::kConservative) return kAlways;
  double mb = settings.max_device_memory_mb;
  const double system_mb = settings.max_system_memory_mb;
  if (mb <= 0 || (settings.unified_memory && system_mb > 0 && system_mb < mb)) mb = system_mb;
  if (settings.memory_mode == MemoryMode::kPerformance || mb <= 0) return std::nullopt;
  return static_cast<int64_t>(std::min(mb * 0x1p20 * settings.cleanup_threshold_pct / 100, 0x1p62));
}

// False if the device's allocator is of another kind.
template <class Allocator = c10::DeviceAllocator>
bool TrimByAllocator([[maybe_unused]] c10::Device device, [[maybe_unused]] int64_t threshold) {
  if constexpr (IsDefined<Allocator>) {
    auto* allocator = dynamic_cast<Allocator*>(c10::GetAllocator(device.type()));
    if (allocator == nullptr) return false;
    // The first of the statistics is of all pools together.
    if (threshold == kAlways ||
        allocator->getDeviceStats(device.index()).reserved_bytes[0].current > threshold) {
      allocator->emptyCache();
    }
  }
  return IsDefined<Allocator>;
}

}  // namespace

void DeviceCache::Trim(const Settings& settings) {
  const std::optional<int64_t> threshold = CacheThreshold(settings);
  if (device_.is_cpu() || !threshold) return;
  if (std::exchange(ask_allocator_, false)) {
    Catch([&] { ask_allocator_ = TrimByAllocator(device_, *threshold); });
    if (ask_allocator_) return;
  }
  if (!ask_module_) ask_module_ = RunInPython(kTrimInPython);
  if (!*ask_module_) return;
  RunInPython(Cat("_torchcts_trim('", c10::DeviceTypeName(device_.type(), /*lower_case=*/true),
                  "', ", static_cast<int>(device_.index()), ", ", *threshold, ")"));
}

}  // namespace torchcts
