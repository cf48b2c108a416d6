// The device under test.
#pragma once

#include <c10/core/Device.h>

#include <cstdint>
#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

namespace torchcts {

struct DeviceError : std::runtime_error {
  explicit DeviceError(const std::string& message, std::vector<std::string> choices = {})
      : std::runtime_error(message), choices(std::move(choices)) {}
  // For "auto": the accelerators to choose from.
  std::vector<std::string> choices;
};

// Loads a backend that is a plain shared library. Throws DeviceError.
void LoadBackendLibrary(const std::string& path);

// Switches off TF32 and its kin, and says what it did.
std::vector<std::string> DisableReducedPrecision();

// Whether a CPU may have that gate.
bool IsCpuGate(const std::string& gate);

class Device {
 public:
  // "cpu", "cuda:1", a PrivateUse1 name, or "auto" for the only accelerator. Throws DeviceError,
  // saying which devices there are, if it is unknown or absent.
  explicit Device(const std::string& name);

  // Always indexed, but for the CPU.
  c10::Device get() const { return device_; }
  std::string TypeName() const;
  // As in DeviceInfo.
  std::vector<std::string> Gates() const;
  int count() const { return count_; }
  // False for a lazy or tiled device, whose every tensor claims to be contiguous.
  bool has_strides() const { return has_strides_; }
  // It records calls, and runs them when a result is read.
  bool is_lazy() const { return device_.is_xla() || device_.is_lazy(); }

  // Waits for all queued work, and throws what it raised.
  void Synchronize() const { synchronize_(); }
  void Seed(uint64_t seed) const;
  // Empty if a small copy to the device and back still works.
  std::string HealthProblem() const;

 private:
  c10::Device device_ = c10::kCPU;
  int count_ = 1;
  bool has_strides_ = true;
  std::function<void()> synchronize_ = [] {};
};

}  // namespace torchcts
