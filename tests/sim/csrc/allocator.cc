#include "allocator.h"

#include <c10/core/impl/alloc_cpu.h>

#include <sys/mman.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <mutex>
#include <unordered_map>
#include <vector>

#include "runtime.h"
#include "runtime_faults.h"

namespace sim {
namespace {

// As on CPU, whose BLAS rounds differently at other alignments.
constexpr size_t kAlignment = 64;
// Unused bytes on both sides of a block, where a small stray write does no harm.
constexpr size_t kSlack = 128;
// Per device. Blocks freed beyond it go back to the system.
constexpr int64_t kMaxCachedBytes = int64_t{64} << 20;
// A huge stride's gaps must stay untouched, and calloc clears all of a block that it reuses.
constexpr int64_t kMappedBytes = int64_t{1} << 30;

// The fault `leak` never frees a block of this size.
constexpr int64_t kLeakedBytes = 16 << 10;
// The fault `blocks_overlap` gives out one block for all tensors of this size.
constexpr size_t kOverlappingBytes = 129 * sizeof(float);

// Lies before a block's front slack.
struct BlockHeader {
  void* allocation;
  int64_t bytes;
  c10::DeviceIndex device;
};
constexpr size_t kFront = kAlignment + kSlack;
static_assert(sizeof(BlockHeader) <= kAlignment);

BlockHeader& HeaderOf(void* block) {
  return *reinterpret_cast<BlockHeader*>(static_cast<char*>(block) - kFront);
}

// Eight sizes to each power of two, so that blocks are reused and little is wasted.
size_t BlockSize(size_t bytes) {
  const size_t step = std::max(kAlignment, std::bit_floor(bytes) / 8);
  return (bytes + step - 1) / step * step;
}

size_t SpaceFor(int64_t bytes) { return kFront + bytes + kSlack + kAlignment; }

void* MapPages(size_t space) {
  void* pages = mmap(nullptr, space, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  return pages == MAP_FAILED ? nullptr : pages;
}

class Pool {
 public:
  void* Take(size_t wanted, c10::DeviceIndex device) {
    const auto bytes = static_cast<int64_t>(BlockSize(wanted));
    const std::lock_guard lock(mutex_);
    TORCH_CHECK(!poisoned_, "sim has not recovered from running out of memory");
    void* block = nullptr;
    if (auto found = free_.find(bytes); found != free_.end() && !found->second.empty()) {
      block = found->second.back();
      found->second.pop_back();
      stats_.cached -= bytes;
    } else {
      poisoned_ = HasRuntimeFault("oom_poisons");
      block = NewBlock(bytes, device);
      poisoned_ = false;
    }
    stats_.allocated += bytes;
    stats_.peak = std::max(stats_.peak, stats_.allocated);
    return block;
  }

  void Give(void* block) {
    const BlockHeader header = HeaderOf(block);
    const std::lock_guard lock(mutex_);
    if (HasRuntimeFault("leak") && header.bytes == kLeakedBytes) return;
    stats_.allocated -= header.bytes;
    if (header.bytes > kMaxCachedBytes) {
      if (header.bytes < kMappedBytes) return std::free(header.allocation);
      munmap(header.allocation, SpaceFor(header.bytes));
      return;
    }
    if (stats_.cached + header.bytes > kMaxCachedBytes) ReleaseLocked();
    free_[header.bytes].push_back(block);
    stats_.cached += header.bytes;
  }

  void Release() {
    const std::lock_guard lock(mutex_);
    ReleaseLocked();
  }

  MemoryStats Stats() {
    const std::lock_guard lock(mutex_);
    return stats_;
  }

  void ResetPeak() {
    const std::lock_guard lock(mutex_);
    stats_.peak = stats_.allocated;
  }

 private:
  static void* NewBlock(int64_t bytes, c10::DeviceIndex device) {
    size_t space = SpaceFor(bytes);
    void* allocation = bytes < kMappedBytes ? std::calloc(space, 1) : MapPages(space);
    TORCH_CHECK_WITH(OutOfMemoryError, allocation != nullptr, "sim:", int{device},
                     " is out of memory: tried to allocate ", bytes, " bytes");
    void* aligned = allocation;
    std::align(kAlignment, space - kAlignment, aligned, space);
    void* block = static_cast<char*>(aligned) + kFront;
    HeaderOf(block) = {allocation, bytes, device};
    return block;
  }

  void ReleaseLocked() {
    for (const auto& [bytes, blocks] : free_) {
      for (void* block : blocks) std::free(HeaderOf(block).allocation);
    }
    free_.clear();
    stats_.cached = 0;
  }

  std::mutex mutex_;
  std::unordered_map<int64_t, std::vector<void*>> free_;
  MemoryStats stats_;
  bool poisoned_ = false;
};

// Like everything global here it is never destroyed, since tensors may be freed during exit.
Pool& PoolOf(c10::DeviceIndex device) {
  static auto* pools = new std::array<Pool, kDeviceCount>;
  return pools->at(device);
}

void FreeBlock(void* block) {
  if (block != nullptr) PoolOf(HeaderOf(block).device).Give(block);
}

struct PlainMemory : c10::Allocator {
  void copy_data(void* to, const void* from, size_t bytes) const final {
    default_copy_data(to, from, bytes);
  }
};

class PoolAllocator final : public PlainMemory {
 public:
  explicit PoolAllocator(bool host_facing) : host_facing_(host_facing) {}

  c10::DataPtr allocate(size_t bytes) override {
    const c10::Device device = CurrentDevice();
    if (bytes == kOverlappingBytes && !host_facing_ && HasRuntimeFault("blocks_overlap")) {
      alignas(kAlignment) static char shared[kOverlappingBytes];
      return {shared, device};
    }
    void* block = bytes == 0 ? nullptr : PoolOf(device.index()).Take(bytes, device.index());
    return {block, block, &FreeBlock, host_facing_ ? c10::Device(c10::kCPU) : device};
  }

  c10::DeleterFnPtr raw_deleter() const override { return &FreeBlock; }

 private:
  bool host_facing_;
};

class PinnedMemory final : public PlainMemory {
 public:
  static PinnedMemory& Get() {
    static auto* memory = new PinnedMemory;
    return *memory;
  }

  c10::DataPtr allocate(size_t bytes) override {
    void* data = c10::alloc_cpu(bytes);
    const std::lock_guard lock(mutex_);
    if (data != nullptr) ends_[data] = static_cast<char*>(data) + bytes;
    return {data, data, &Free, c10::Device(c10::kCPU)};
  }

  bool Holds(const void* data) {
    const std::lock_guard lock(mutex_);
    const auto after = ends_.upper_bound(data);
    return after != ends_.begin() && data < std::prev(after)->second;
  }

 private:
  static void Free(void* data) {
    const std::lock_guard lock(Get().mutex_);
    Get().ends_.erase(data);
    c10::free_cpu(data);
  }

  std::mutex mutex_;
  std::map<const void*, const void*> ends_;
};

}  // namespace

c10::Allocator* DeviceAllocator() {
  static auto* allocator = new PoolAllocator(/*host_facing=*/false);
  return allocator;
}

c10::Allocator* HostFacingAllocator() {
  static auto* allocator = new PoolAllocator(/*host_facing=*/true);
  return allocator;
}

c10::Allocator* PinnedAllocator() { return &PinnedMemory::Get(); }

bool IsPinned(const void* data) { return PinnedMemory::Get().Holds(data); }

MemoryStats GetMemoryStats(c10::DeviceIndex device) { return PoolOf(device).Stats(); }

void ResetPeakMemory(c10::DeviceIndex device) { PoolOf(device).ResetPeak(); }

void EmptyCache() {
  for (c10::DeviceIndex device = 0; device < kDeviceCount; ++device) PoolOf(device).Release();
}

}  // namespace sim
