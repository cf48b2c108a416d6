#include "worker/executor/device/host_memory.h"

#include <c10/core/CPUAllocator.h>
#include <unistd.h>

#include <cstring>
#include <fstream>
#ifdef __GLIBC__
#include <malloc.h>
#endif

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

// Keeps a CPU kernel's small overrun out of the heap's bookkeeping.
constexpr size_t kSlack = 128;
// Larger blocks come fresh from the system, and may be meant to stay untouched.
constexpr size_t kLargestPoisoned = size_t{256} << 20;

struct Policy {
  uint8_t poison = 0;
  size_t max_bytes = 0;  // 0: off.
};
thread_local Policy policy;

class PoisoningAllocator final : public c10::Allocator {
 public:
  PoisoningAllocator() : inner_(c10::GetCPUAllocator()) {
    c10::SetCPUAllocator(this, /*priority=*/100);
  }

  c10::DataPtr allocate(size_t bytes) override {
    if (policy.max_bytes == 0 || bytes == 0) return inner_->allocate(bytes);
    if (bytes > policy.max_bytes) {
      throw TooLarge(Cat("it needs a tensor of ", (bytes >> 20) + 1, " MB"));
    }
    c10::DataPtr block = inner_->allocate(bytes + kSlack);
    if (bytes <= kLargestPoisoned) std::memset(block.get(), policy.poison, bytes + kSlack);
    return block;
  }
  c10::DeleterFnPtr raw_deleter() const override { return inner_->raw_deleter(); }
  void copy_data(void* to, const void* from, size_t bytes) const override {
    default_copy_data(to, from, bytes);
  }

 private:
  c10::Allocator* inner_;
};

double AvailableHostMemory() {
  std::ifstream facts("/proc/meminfo");
  std::string word;
  while (facts >> word && word != "MemAvailable:") {
  }
  if (double kilobytes = 0; facts >> kilobytes) return kilobytes * 1024;
  return static_cast<double>(sysconf(_SC_PHYS_PAGES)) * static_cast<double>(getpagesize()) / 2;
}

}  // namespace

PoisonedAllocations::PoisonedAllocations(uint8_t poison, size_t max_bytes) {
  [[maybe_unused]] static const auto* const installed = new PoisoningAllocator();
  policy = {poison, max_bytes};
}

PoisonedAllocations::~PoisonedAllocations() { policy = {}; }

void KeepFreedMemory([[maybe_unused]] bool keep) {
#ifdef __GLIBC__
  // Any trial frees and allocates megabytes, so some are always kept.
  mallopt(M_MMAP_THRESHOLD, 32 << 20);
  mallopt(M_MMAP_MAX, keep ? 0 : 65536);
  mallopt(M_TRIM_THRESHOLD, (keep ? 1536 : 256) << 20);
#endif
}

void RequireHostMemory(size_t bytes) {
  if (static_cast<double>(bytes) > AvailableHostMemory() / 2) {
    throw TooLarge(Cat("it needs ", 2 * bytes >> 20, " MB of free host memory"));
  }
}

}  // namespace torchcts
