#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "server/manifest/manifest.h"
#include "server/schedule/scheduler.h"
#include "torchcts/v1/run_service.pb.h"
#include "torchcts/v1/worker_service.pb.h"

namespace torchcts {

// A spec that has been checked, and what follows from it alone.
struct RunRequest {
  // Fails as ValidateRunSpec does.
  static absl::StatusOr<RunRequest> Make(const v1::RunSpec& spec);

  bool runs_cases() const;
  bool has_plan() const;
  bool needs_contract() const;
  Needs needs() const;
  // For RunInfo.
  std::string Describe() const;

  v1::RunSpec spec;
  Manifest manifest;
  v1::RunSettings settings;
  // Those whose catalogs the plan needs, and the names of those that are no dtype's.
  std::vector<std::string> dtypes;
  // Unset if the run has no probes.
  std::optional<v1::Task::Probe> probe;
};

using Pins = std::map<std::string, v1::FinishTaskRequest::Prepared>;

// What a run's lasting events add up to. A live run and one resumed from the store both come to
// their state through Apply(), so the two cannot differ.
class RunLedger {
 public:
  void Apply(const v1::WatchRunResponse& event);

  // The case's place among those to run, unless it has a result or is not one of them.
  std::optional<int> FindUnfinished(std::string_view case_id) const;
  // The cases to run. It hands out none that has a result or is `leased`.
  ShardQueue MakeQueue(std::span<const int> leased = {}) const;
  v1::Task::Shard::Case ShardCase(int index) const;
  const std::string& case_id(int index) const { return cases_[index].id; }
  // How long the whole case took. 0 if that is not known.
  float milliseconds(int index) const { return cases_[index].milliseconds; }

  int64_t sequence() const { return sequence_; }
  const std::optional<v1::DeviceInfo>& device() const { return device_; }
  bool probed() const { return probed_; }
  bool planned() const { return planned_; }
  bool ended() const { return ended_; }
  int to_run() const { return static_cast<int>(cases_.size()); }
  int finished() const { return finished_; }
  int passed() const { return passed_; }
  int failed() const { return failed_; }

 private:
  struct Case {
    std::string id;
    std::vector<std::string> trials;
    // `taken` once it has a result.
    ShardQueue::Case weight;
    float milliseconds = 0;
    bool isolated = false;
  };

  int64_t sequence_ = 0;
  std::optional<v1::DeviceInfo> device_;
  bool probed_ = false;
  bool planned_ = false;
  bool ended_ = false;
  std::deque<Case> cases_;
  absl::flat_hash_map<std::string_view, int> index_;  // Into cases_.
  absl::flat_hash_map<std::string, int> groups_;      // While the plan comes in.
  int finished_ = 0;
  int passed_ = 0;
  int failed_ = 0;
};

}  // namespace torchcts
