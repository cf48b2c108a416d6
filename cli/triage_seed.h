// What `torchcts triage` starts from: a result, and a list of cases.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "cli/run_options.h"
#include "server/report/case_record.h"

namespace torchcts {

struct TriageSeed {
  struct Case {
    CaseRecord record;
    // Ours, also for one of TorchCTS's. Empty if no case corresponds to it.
    std::string id;
    // Empty: every trial ran.
    std::vector<std::string> trials;
    // In a lab.
    std::string worker;
    bool isolated = false;
  };

  // Empty where there is no result.
  std::filesystem::path file;
  // In the order in which their results arrived, and by Case::id their places.
  std::vector<Case> cases;
  std::map<std::string, size_t> places;
  // The dtypes and capabilities whose start-up probes failed.
  std::set<std::string> failed_probes;
  // Those of the run's --dtype.
  std::vector<std::string> dtypes;
  std::vector<std::string> recordings;
  bool no_fallback = false;
};

// The newest *_latest.json of a device type. NotFound says where it looked.
absl::StatusOr<std::filesystem::path> NewestResultOf(std::string_view device_type,
                                                     const std::filesystem::path& results_dir);

// A result of another device is refused.
absl::StatusOr<TriageSeed> ReadSeed(const std::filesystem::path& file,
                                    std::string_view device_type);

// Sets the flags with which the seed's cases would run as they did. None of them names code.
void AdoptRunFlags(const TriageSeed& seed, RunOptions& options);

// What may have run in the same process before the case at `place`, the latest last, each as "ID"
// or "ID#TRIAL".
std::vector<std::string> RanBefore(const TriageSeed& seed, size_t place);

// The targets in a --nodes-file. An error names its line.
absl::StatusOr<std::vector<std::string>> ReadNodesFile(const std::filesystem::path& file);

}  // namespace torchcts
