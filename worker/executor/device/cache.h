// The freed memory that a device's allocator keeps for later.
#pragma once

#include <c10/core/Device.h>

#include <optional>

#include "worker/executor/base/settings.h"

namespace torchcts {

// Asks the allocator itself where it has PyTorch's interface for that, and else the device's Python
// module. A backend need offer neither: a way that is missing or throws is not tried again.
class DeviceCache {
 public:
  explicit DeviceCache(c10::Device device) : device_(device) {}

  // Empties it if the memory mode says so. Never throws.
  void Trim(const Settings& settings);

 private:
  c10::Device device_;
  bool ask_allocator_ = true;
  // Unset until the module is first needed.
  std::optional<bool> ask_module_;
};

}  // namespace torchcts
