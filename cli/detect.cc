#include "cli/detect.h"

#include <absl/strings/str_cat.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "cli/exit_code.h"
#include "cli/summary.h"
#include "proto/shared/text.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

struct Findings final : RunObserver {
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (event.has_device()) device = event.device();
    probes.insert(probes.end(), event.probes().probes().begin(), event.probes().probes().end());
    return absl::OkStatus();
  }
  bool Works(std::string_view kind, std::string_view name) const {
    bool tried = false;
    for (const v1::Probe& probe : probes) {
      if (probe.kind() != kind || probe.name() != name) continue;
      if (!probe.ok()) return false;
      tried = true;
    }
    return tried;
  }

  v1::DeviceInfo device;
  std::vector<v1::Probe> probes;
};

// Replaces what stands between `"key": ` and `end`.
void SetValue(std::string& text, std::string_view key, std::string_view value, char end = ',') {
  const std::string lead = absl::StrCat("\"", key, "\": ");
  const size_t start = text.find(lead);
  if (start == std::string::npos) return;
  const size_t from = start + lead.size();
  text.replace(from, text.find(end, from) - from, value);
}

// JSON's strings are Python's too.
std::string PythonText(const std::string& text) {
  return text.empty() ? "None" : nlohmann::json(ValidUtf8(text)).dump();
}

}  // namespace

absl::StatusOr<std::string> FillInWhatWorks(std::string template_text, ServiceOptions service) {
  const std::string backend_import = service.worker.backend_import;
  nlohmann::json manifest = {{"manifest_version", 1},
                             {"device_name", ValidUtf8(service.worker.device)},
                             {"supported_dtypes", {{"torch.float32", true}}},
                             {"capabilities", {{"inference", true}}}};
  if (!backend_import.empty()) manifest["backend_import"] = ValidUtf8(backend_import);
  v1::RunSpec spec;
  spec.set_mode(v1::RunSpec::MODE_DETECT);
  spec.set_manifest_json(manifest.dump());
  // Some probes are Python, and any import gets its host.
  if (backend_import.empty()) service.worker.backend_import = "torch";

  Console console(stdout, /*quiet=*/false);
  Findings found;
  const v1::RunEnd end = CarryOut(spec, service, console, found).end;
  if (end.exit_code() != kExitOk) {
    return absl::FailedPreconditionError(absl::StrCat(
        end.message(), "\nHere, --device names the device, and --backend-import its module."));
  }
  console.Print(ProbeTable(found.probes));

  std::string dtypes;
  for (const std::string& dtype : RecordedDtypes()) {
    if (found.Works("dtype", dtype)) absl::StrAppend(&dtypes, "        torch.", dtype, ": True,\n");
  }
  if (dtypes.empty()) {
    return absl::FailedPreconditionError(
        "no dtype works on the device, so no manifest was written; mend what the table shows, or "
        "start from `torchcts init --template smoke`");
  }
  std::string& text = template_text;
  for (const std::string_view name : CapabilityNames()) {
    SetValue(text, name, name == "inference" || found.Works("capability", name) ? "True" : "False");
  }
  SetValue(text, "supported_dtypes", absl::StrCat("{\n", dtypes, "    "), '}');
  SetValue(text, "device_count", absl::StrCat(std::max(found.device.device_count(), 1)));
  SetValue(text, "backend_import", PythonText(backend_import));
  SetValue(text, "device_name", PythonText(found.device.device_name()));
  return text;
}

}  // namespace torchcts
