#include "server/service/planning.h"

#include <absl/time/clock.h>

#include <algorithm>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/plan/isolation.h"
#include "server/plan/order.h"
#include "server/plan/planner.h"

namespace torchcts {
namespace {

absl::StatusOr<Plan> PlanFromStore(const RunRequest& request, const v1::DeviceInfo& device,
                                   const Pins& pins, const Contract* contract, Store& store,
                                   google::protobuf::Arena& arena) {
  std::vector<const Catalog*> catalogs;
  for (const std::string& dtype : request.dtypes) {
    ASSIGN_OR_RETURN(const v1::CatalogPart* whole,
                     store.ReadCatalog(pins.at(dtype).catalog_digest(), arena));
    catalogs.push_back(&whole->cases());
  }
  return MakePlan(request.spec, request.manifest, device, catalogs, contract);
}

}  // namespace

absl::StatusOr<const FoundContract*> ContractShelf::Get(const std::string& pytorch_version) {
  if (const auto place = loaded_.find(pytorch_version); place != loaded_.end()) {
    return &place->second;
  }
  ASSIGN_OR_RETURN(FoundContract found, FindContract(built_in_, collected_, pytorch_version));
  return &loaded_.emplace(pytorch_version, std::move(found)).first->second;
}

absl::Status ContractShelf::Keep(const std::string& pytorch_version, const std::string& text) {
  loaded_.clear();
  const std::filesystem::path file = CollectedContractFile(collected_, pytorch_version);
  std::error_code error;
  std::filesystem::create_directories(file.parent_path(), error);
  return WriteFile(file, text);
}

absl::StatusOr<std::vector<v1::WatchRunResponse>> MakePlanEvents(
    const RunRequest& request, const v1::DeviceInfo& device, const Pins& pins,
    const FoundContract* contract, Store& store, const CostBook& costs,
    google::protobuf::Arena& arena) {
  constexpr size_t kPartBytes = 512 << 10;
  ASSIGN_OR_RETURN(
      Plan plan, PlanFromStore(request, device, pins,
                               contract != nullptr ? &contract->contract : nullptr, store, arena));
  ASSIGN_OR_RETURN(const std::vector<CrashRule> packaged, PackagedCrashRules());
  RETURN_IF_ERROR(PlanIsolation(request.spec, device, packaged,
                                absl::ToCivilDay(absl::Now(), absl::UTCTimeZone()), plan));
  costs.Revise(plan.cases);
  OrderCases(request.spec, plan.cases);
  plan.summary.set_local_contract(contract != nullptr && contract->is_local);
  std::vector<v1::WatchRunResponse> events;
  size_t bytes = 0;
  for (v1::PlannedCase& planned : plan.cases) {
    const size_t size = planned.ByteSizeLong();
    if (events.empty() || bytes + size > kPartBytes) {
      events.emplace_back();
      bytes = 0;
    }
    bytes += size;
    *events.back().mutable_plan()->add_cases() = std::move(planned);
  }
  *events.emplace_back().mutable_plan_summary() = std::move(plan.summary);
  return events;
}

absl::StatusOr<std::string> CollectContract(const std::string& run_id, Store& store) {
  std::string version;
  std::vector<v1::PlannedCase> cases;
  std::vector<v1::CaseResult> results;
  for (int64_t sequence = 0;;) {
    ASSIGN_OR_RETURN(std::vector<v1::WatchRunResponse> events, store.ReadEvents(run_id, sequence));
    if (events.empty()) return BuildContractText(version, cases, results);
    for (v1::WatchRunResponse& event : events) {
      if (event.has_device()) {
        version = event.device().pytorch_version();
      } else if (event.has_plan()) {
        std::ranges::move(*event.mutable_plan()->mutable_cases(), std::back_inserter(cases));
      } else if (event.has_results()) {
        std::ranges::move(*event.mutable_results()->mutable_results(), std::back_inserter(results));
      }
    }
  }
}

}  // namespace torchcts
