#include "server/schedule/needs.h"

#include <absl/strings/str_cat.h>

namespace torchcts {
namespace {

struct Trait {
  const char* name;
  const std::string& (v1::DeviceInfo::*value)() const;
};

// What must not vary within one run.
constexpr Trait kTraits[] = {
    {"device", &v1::DeviceInfo::device_name},
    {"PyTorch", &v1::DeviceInfo::pytorch_version},
    {"executor build", &v1::DeviceInfo::executor_build},
    {"backend_import", &v1::DeviceInfo::backend_import},
    {"backend library", &v1::DeviceInfo::backend_library},
    {"hardware", &v1::DeviceInfo::hardware_name},
};

std::string Has(std::string_view trait, std::string_view value) {
  return value.empty() ? absl::StrCat("has no ", trait) : absl::StrCat("has ", trait, " ", value);
}

}  // namespace

std::string Misfit(const Needs& needs, const v1::Worker& worker) {
  const v1::DeviceInfo& device = worker.device();
  const std::string indexed = absl::StrCat(device.device_name(), ":", device.device_index());
  if (needs.device != "auto" && needs.device != device.device_name() && needs.device != indexed &&
      needs.device != worker.requested_device()) {
    return Has("device", indexed);
  }
  if (!needs.backend_import.empty() && needs.backend_import != device.backend_import()) {
    return Has("backend_import", device.backend_import());
  }
  if (!needs.same_as) return "";
  for (const auto& [name, value] : kTraits) {
    const std::string& wanted = (*needs.same_as.*value)();
    if ((device.*value)() != wanted) {
      return absl::StrCat(Has(name, (device.*value)()), ", and the run ", Has(name, wanted));
    }
  }
  return "";
}

std::string Describe(const Needs& needs) {
  const std::string& device =
      needs.same_as && needs.device == "auto" ? needs.same_as->device_name() : needs.device;
  return absl::StrCat("a worker with ", device == "auto" ? "any device" : "device " + device,
                      needs.backend_import.empty() ? "" : " and backend_import ",
                      needs.backend_import);
}

std::string WorkerCommand(const Needs& needs) {
  return absl::StrCat("torchcts-worker --server ADDRESS --device ", needs.device,
                      needs.backend_import.empty() ? "" : " --backend-import ",
                      needs.backend_import);
}

}  // namespace torchcts
