#include "server/schedule/needs.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

namespace torchcts {
namespace {

using v1::DeviceInfo;
using v1::Worker;

struct Trait {
  const char* name;
  const std::string& (DeviceInfo::*value)() const;
  // Known only once the backend is loaded. For job code, the workers compare these themselves.
  bool of_backend = false;
};

// What must not vary within one run.
constexpr Trait kTraits[] = {
    {"device", &DeviceInfo::device_name},
    {"PyTorch", &DeviceInfo::pytorch_version},
    {"executor build", &DeviceInfo::executor_build},
    {"processor", &DeviceInfo::cpu_model},
    {"backend_import", &DeviceInfo::backend_import, true},
    {"backend build", &DeviceInfo::backend_build, true},
    {"hardware", &DeviceInfo::hardware_name, true},
};

using Reader = std::string_view (*)(const Worker&);
constexpr std::pair<std::string_view, Reader> kBuiltInKeys[] = {
    {"device", [](const Worker& w) -> std::string_view { return w.device().device_name(); }},
    {"hardware",
     [](const Worker& w) -> std::string_view {
       const DeviceInfo& device = w.device();
       return device.hardware_name().empty() ? device.cpu_model() : device.hardware_name();
     }},
    {"pytorch", [](const Worker& w) -> std::string_view { return w.device().pytorch_version(); }},
    {"backend", [](const Worker& w) -> std::string_view { return w.device().backend_import(); }},
    {"backend_build",
     [](const Worker& w) -> std::string_view { return w.device().backend_build(); }},
    {"host", [](const Worker& w) -> std::string_view { return w.host(); }},
    {"worker", [](const Worker& w) -> std::string_view { return w.name(); }},
};

Reader ReaderOf(std::string_view key) {
  for (const auto& [name, read] : kBuiltInKeys) {
    if (absl::EqualsIgnoreCase(name, key)) return read;
  }
  return nullptr;
}

std::string_view ValueOf(const Worker& worker, std::string_view key) {
  if (const Reader read = ReaderOf(key)) return read(worker);
  for (const auto& [name, value] : worker.labels()) {
    if (absl::EqualsIgnoreCase(name, key)) return value;
  }
  return "";
}

// "2.12.1" also takes "2.12.1+cu128".
bool Meets(std::string_view key, std::string_view wanted, std::string_view value) {
  return absl::EqualsIgnoreCase(wanted, value) ||
         (absl::EqualsIgnoreCase(key, "pytorch") && wanted == value.substr(0, value.find('+')));
}

std::string Has(std::string_view trait, std::string_view value) {
  return value.empty() ? absl::StrCat("has no ", trait) : absl::StrCat("has ", trait, " ", value);
}

std::string Indexed(const DeviceInfo& device) {
  return absl::StrCat(device.device_name(), ":", device.device_index());
}

bool HasDevice(const Needs& needs, const Worker& worker) {
  const DeviceInfo& device = worker.device();
  if (needs.device.empty()) return true;
  const bool as_requested = needs.device == worker.requested_device();
  if (needs.device != "auto") {
    return as_requested || needs.device == device.device_name() || needs.device == Indexed(device);
  }
  // Otherwise a backend could pass by the work of a device that it does not drive.
  return (as_requested || device.device_name() != "cpu") &&
         (needs.backend_import.empty() || needs.backend_import == device.backend_import());
}

// Other than a wheel.
bool BringsFiles(const Needs& needs) {
  return (needs.has_custom_code || needs.has_recordings) && !needs.has_wheel;
}

}  // namespace

bool NeedsJobCode(const Needs& needs, const Worker& worker) {
  if (needs.same_as) return needs.same_as->job_code();
  return needs.has_wheel || (!needs.backend_import.empty() &&
                             needs.backend_import != worker.device().backend_import());
}

std::string Misfit(const Needs& needs, const Worker& worker) {
  const DeviceInfo& device = worker.device();
  if (!HasDevice(needs, worker)) {
    return absl::StrCat(
        Has("device", Indexed(device)),
        needs.device == "auto" ? ", which a run gets only by naming it with --device" : "");
  }
  for (const auto& [key, wanted] : needs.require) {
    if (!Meets(key, wanted, ValueOf(worker, key))) return Has(key, ValueOf(worker, key));
  }
  const bool job_code = NeedsJobCode(needs, worker);
  if (job_code && !worker.allows_job_code()) {
    return absl::StrCat(
        needs.has_wheel ? "" : Has("backend_import", device.backend_import()) + ", and ",
        "lacks --allow-job-code");
  }
  if (needs.has_custom_code && !worker.allows_job_code()) {
    return "lacks --allow-job-code, which custom tests and decoders need";
  }
  if (needs.has_recordings && !worker.allows_recordings()) {
    return "lacks --allow-job-code, which a user's recordings need";
  }
  if (!job_code && !worker.problem().empty()) return "cannot load its backend: " + worker.problem();
  if (!needs.same_as) return "";
  for (const auto& [name, value, of_backend] : kTraits) {
    const std::string& wanted = (*needs.same_as.*value)();
    if ((device.*value)() != wanted && !(job_code && of_backend)) {
      return absl::StrCat(Has(name, (device.*value)()), ", and the run ", Has(name, wanted));
    }
  }
  return "";
}

bool IsBuiltInKey(std::string_view key) { return ReaderOf(key) != nullptr; }

std::string Describe(const Needs& needs) {
  const std::string& device =
      needs.same_as && needs.device == "auto" ? needs.same_as->device_name() : needs.device;
  std::string text = absl::StrCat("a worker with ", device.empty()     ? "any device"
                                                    : device == "auto" ? "an accelerator"
                                                                       : "device " + device);
  if (needs.has_wheel) {
    text += " and --allow-job-code";
  } else if (!needs.backend_import.empty()) {
    absl::StrAppend(&text, " and backend_import ", needs.backend_import);
  }
  if (BringsFiles(needs)) text += " and --allow-job-code";
  for (const auto& [key, value] : needs.require) absl::StrAppend(&text, " and ", key, "=", value);
  return text;
}

std::string WorkerCommand(const Needs& needs) {
  std::string text = absl::StrCat("torchcts-worker --server ADDRESS --device ",
                                  needs.device.empty() ? "cpu" : needs.device);
  if (needs.has_wheel) {
    text += " --allow-job-code";
  } else if (!needs.backend_import.empty()) {
    absl::StrAppend(&text, " --backend-import ", needs.backend_import);
  }
  if (BringsFiles(needs)) text += " --allow-job-code";
  for (const auto& [key, value] : needs.require) {
    if (!IsBuiltInKey(key)) absl::StrAppend(&text, " --label ", key, "=", value);
  }
  return text;
}

}  // namespace torchcts
