// The slow steps of a run, which the coordinator takes on a thread of their own.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "server/plan/contract.h"
#include "server/service/cost_book.h"
#include "server/service/run.h"
#include "server/store/store.h"

namespace torchcts {

// The contracts that came with the program, and those that this coordinator has collected.
// Not thread-safe.
class ContractShelf {
 public:
  ContractShelf(std::filesystem::path built_in, std::filesystem::path collected)
      : built_in_(std::move(built_in)), collected_(std::move(collected)) {}

  // The pointer lasts until the next Keep().
  absl::StatusOr<const FoundContract*> Get(const std::string& pytorch_version);
  absl::Status Keep(const std::string& pytorch_version, const std::string& text);

 private:
  std::filesystem::path built_in_;
  std::filesystem::path collected_;
  std::map<std::string, FoundContract> loaded_;  // By the whole version.
};

// The plan's parts, then its summary. It reads the run's catalogs into `arena`: freeing them
// takes as long as planning, so the caller does that once the run is under way.
absl::StatusOr<std::vector<v1::WatchRunResponse>> MakePlanEvents(
    const RunRequest& request, const v1::DeviceInfo& device, const Pins& pins,
    const FoundContract* contract, Store& store, const CostBook& costs,
    google::protobuf::Arena& arena);

// The contract that a run's stored plan and results amount to.
absl::StatusOr<std::string> CollectContract(const std::string& run_id, Store& store);

}  // namespace torchcts
