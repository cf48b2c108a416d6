#include "server/plan/resources.h"

#include <absl/strings/str_format.h>

#include <algorithm>

namespace torchcts {
namespace {

constexpr double kMbPerGb = 1024;

// 0 for "auto".
double StatedDeviceGb(const Manifest::Hardware& hardware, const v1::DeviceInfo& device) {
  const std::vector<double>& sizes = hardware.device_memory_gb;
  if (sizes.empty()) return 0;
  const int index = device.device_index();
  return index >= 0 && index < std::ssize(sizes) ? sizes[index] : std::ranges::min(sizes);
}

}  // namespace

MemoryLimits::Limit MemoryLimits::Least(const Limit& a, const Limit& b) {
  return b.mb > 0 && (a.mb <= 0 || b.mb < a.mb) ? b : a;
}

MemoryLimits::MemoryLimits(const v1::RunSpec& spec, const Manifest& manifest,
                           const v1::DeviceInfo& device)
    : unified_(manifest.hardware.memory_model == "unified" || device.device_name() == "cpu") {
  const auto either = [](const Limit& first, const Limit& otherwise) {
    return first.mb > 0 ? first : otherwise;
  };
  const Manifest::ResourceLimits& caps = manifest.resource_limits;
  const Manifest::Hardware& hardware = manifest.hardware;
  tensor_ = either({spec.max_tensor_size_mb(), "--max-tensor-size"},
                   {caps.max_tensor_size_mb.value_or(0), "resource_limits.max_tensor_size_mb"});
  device_ =
      Least(either({spec.max_device_memory_mb(), "--max-device-memory"},
                   {caps.max_device_memory_mb.value_or(0), "resource_limits.max_device_memory_mb"}),
            either({StatedDeviceGb(hardware, device) * kMbPerGb, "hardware.device_memory_gb"},
                   {device.device_memory_gb() * kMbPerGb, "the device's memory", true}));
  system_ =
      Least({caps.max_system_memory_mb.value_or(0), "resource_limits.max_system_memory_mb"},
            either({hardware.system_memory_gb.value_or(0) * kMbPerGb, "hardware.system_memory_gb"},
                   {device.system_memory_gb() * kMbPerGb, "the machine's memory", true}));
}

std::optional<MemoryLimits::Shortfall> MemoryLimits::Check(const v1::CaseInfo& info) const {
  const double tensor = std::max(info.tensor_mb(), info.large_tensor_mb());
  const double device = std::max<double>(info.device_memory_mb(), tensor);
  const struct {
    double mb;
    const char* where;
    const Limit& limit;
  } needs[] = {
      {tensor, "for one tensor", tensor_},
      {device, "on the device", device_},
      {info.host_memory_mb() + (unified_ ? device : 0),
       unified_ ? "of the memory that the host and the device share" : "on the host", system_}};
  for (const bool detected : {false, true}) {
    for (const auto& [mb, where, limit] : needs) {
      if (limit.detected != detected || limit.mb <= 0 || mb <= limit.mb) continue;
      return Shortfall{absl::StrFormat("it needs %.0f MB %s, and the limit is %g MB (%s)", mb,
                                       where, limit.mb, limit.source),
                       detected};
    }
  }
  return std::nullopt;
}

void MemoryLimits::Fill(v1::RunSettings& settings) const {
  settings.set_max_tensor_size_mb(tensor_.mb);
  settings.set_max_device_memory_mb(device_.mb);
  settings.set_max_system_memory_mb(system_.mb);
  settings.set_unified_memory(unified_);
}

}  // namespace torchcts
