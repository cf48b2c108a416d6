#include "cli/inventory.h"

#include <nlohmann/json.hpp>

#include "cli/exit_code.h"
#include "proto/shared/text.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

struct InventoryListener final : RunObserver {
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (event.has_device()) inventory.device = event.device();
    const auto& overloads = event.probes().overloads();
    inventory.overloads.insert(inventory.overloads.end(), overloads.begin(), overloads.end());
    return absl::OkStatus();
  }
  Inventory inventory;
};

}  // namespace

v1::RunSpec SpecClaimingAll(const WorkerOptions& worker) {
  nlohmann::json manifest = {
      {"manifest_version", 1},
      {"device_name", ValidUtf8(worker.device.substr(0, worker.device.find(':')))},
      {"semantic_level", 8},
      {"max_samples", 0},
      {"max_samples_ieee754", 0}};
  for (const std::string& dtype : RecordedDtypes())
    manifest["supported_dtypes"]["torch." + dtype] = true;
  for (const std::string_view name : CapabilityNames()) manifest["capabilities"][name] = true;
  // It needs decoders of the user's.
  manifest["capabilities"]["custom_quantized_decode"] = false;
  if (!worker.backend_import.empty()) manifest["backend_import"] = ValidUtf8(worker.backend_import);
  v1::RunSpec spec;
  spec.set_manifest_json(manifest.dump());
  return spec;
}

Inventory TakeInventory(v1::RunSpec spec, const ServiceOptions& service, Console& console) {
  spec.set_mode(v1::RunSpec::MODE_INVENTORY);
  InventoryListener listener;
  v1::RunEnd end = CarryOut(spec, service, console, listener).end;
  if (end.exit_code() == kExitOk && listener.inventory.overloads.empty()) {
    end.set_outcome(v1::RunEnd::OUTCOME_INTERNAL_ERROR);
    end.set_exit_code(kExitInternal);
    end.set_message("the executor listed no overloads; `torchcts doctor` checks the installation");
  }
  listener.inventory.end = std::move(end);
  return std::move(listener.inventory);
}

}  // namespace torchcts
