#include "runtime_faults.h"

#include <c10/util/Exception.h>
#include <c10/util/StringUtil.h>

#include <algorithm>
#include <array>

namespace sim {
namespace {

constexpr auto kRuntimeFaults = std::to_array<std::string_view>(
    {"wait_ignored", "stream_sync_early", "event_sync_early", "never_pinned", "set_device_ignored",
     "leak", "blocks_overlap", "oom_poisons", "unsteady_sums", "autocast_ignored",
     "rng_state_ignored", "no_devices", "devices_mix"});

// Never destroyed, since tensors may be freed during exit.
std::vector<std::string_view>& Active() {
  static auto* active = new std::vector<std::string_view>;
  return *active;
}

}  // namespace

std::string_view FindRuntimeFault(std::string_view name) {
  const auto* found = std::ranges::find(kRuntimeFaults, name);
  TORCH_CHECK_VALUE(found != kRuntimeFaults.end(), "sim has no runtime fault '", name,
                    "'. It has: ", c10::Join(", ", kRuntimeFaults));
  return *found;
}

void SetRuntimeFaults(std::vector<std::string_view> names) { Active() = std::move(names); }

bool HasRuntimeFault(std::string_view name) { return std::ranges::count(Active(), name) > 0; }

}  // namespace sim
