// Control over what PyTorch's CPU allocator hands out while a trial runs on the CPU.
#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace torchcts {

struct TooLarge : std::runtime_error {
  using std::runtime_error::runtime_error;
};

// While one lives, this thread's new CPU tensors, and some slack after each, are filled with
// `poison`: a result that changes with it was never defined. One above `max_bytes` throws TooLarge.
class PoisonedAllocations {
 public:
  PoisonedAllocations(uint8_t poison, size_t max_bytes);
  ~PoisonedAllocations();
  PoisonedAllocations(const PoisonedAllocations&) = delete;
  PoisonedAllocations& operator=(const PoisonedAllocations&) = delete;
};

// For work on blocks of tens of megabytes, whose time would go to page faults: has the C library
// keep what is freed, or give it back again.
void KeepFreedMemory(bool keep);

// Throws TooLarge unless this much is at most half of what the system could still give. The other
// half is for a second worker.
void RequireHostMemory(size_t bytes);

}  // namespace torchcts
