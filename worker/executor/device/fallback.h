#pragma once

#include <c10/core/Device.h>

#include "worker/executor/device/outcome.h"

namespace torchcts {

// Tells, when it goes, whether the device handed work to the CPU while it lived. Asking the
// dispatcher for a kernel would not tell: a backend may register its fallback as one.
class FallbackWatch {
 public:
  FallbackWatch(c10::Device device, Outcome::Execution& verdict, std::set<std::string>& overloads);
  ~FallbackWatch();
  FallbackWatch(const FallbackWatch&) = delete;
  FallbackWatch& operator=(const FallbackWatch&) = delete;

 private:
  Outcome::Execution& verdict_;
  std::set<std::string>& overloads_;
  uint64_t callback_ = 0;
};

}  // namespace torchcts
