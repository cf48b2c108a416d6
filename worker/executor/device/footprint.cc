#include "worker/executor/device/footprint.h"

#include <algorithm>
#include <cmath>

#include "worker/executor/base/text.h"
#include "worker/executor/device/placement.h"

namespace torchcts {

Footprint FootprintOf(const Call& call, const Outcome& reference) {
  Footprint footprint;
  const auto add = [&](const at::Tensor& values, double on_device) {
    const auto bytes = static_cast<double>(values.nbytes());
    footprint.largest_tensor = std::max({footprint.largest_tensor, bytes, on_device});
    footprint.device += on_device;
    footprint.host += kHostCopies * bytes;
  };
  for (const Operand& operand : call.operands) {
    add(operand.values, operand.on_host ? 0 : static_cast<double>(PlacedBytes(operand)));
  }
  for (const Output& output : reference.outputs) {
    if (!output.values.defined() || output.is_number) continue;
    add(output.values, output.alias_of >= 0 ? 0 : static_cast<double>(output.values.nbytes()));
  }
  return footprint;
}

std::string Shortfall(const Footprint& footprint, const Settings& settings) {
  const bool unified = settings.unified_memory;
  const struct {
    double bytes;
    const char* where;
    double limit_mb;
  } needs[] = {{footprint.largest_tensor, "for one tensor", settings.max_tensor_size_mb},
               {footprint.device, "on the device", settings.max_device_memory_mb},
               {footprint.host + (unified ? footprint.device : 0),
                unified ? "of the memory that the host and the device share" : "on the host",
                settings.max_system_memory_mb}};
  for (const auto& [bytes, where, limit_mb] : needs) {
    if (limit_mb <= 0 || bytes <= limit_mb * 0x1p20) continue;
    return Cat("it needs ", std::llround(std::ceil(bytes / 0x1p20)), " MB ", where,
               ", and the limit is ", limit_mb < 100 ? limit_mb : std::floor(limit_mb), " MB");
  }
  return "";
}

}  // namespace torchcts
