// The file known_segfaults.json, in TorchCTS's format. docs/isolation.md describes each key.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/civil_time.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/plan/target.h"

namespace torchcts {

inline constexpr char kCrashRulesFile[] = "known_segfaults.json";
inline constexpr size_t kMaxCrashRulesBytes = size_t{1} << 20;

struct CrashRule {
  // In the order of precedence.
  enum class Match { kNodeId, kDispatcher, kCoverageId };

  std::string id;
  std::string reason;
  std::string expected_signal;
  absl::CivilDay review_after;

  // Each may be "any".
  std::string backend;
  std::string hardware;
  // Inclusive. Empty: no bound.
  std::vector<int> pytorch_min;
  std::vector<int> pytorch_max;

  Match match = Match::kNodeId;
  std::string nodeid;
  // Unset for one of TorchCTS's tests that no case corresponds to.
  std::optional<Target> target;
  std::string dispatcher;
  std::string coverage_id;
  // By key, the values of which a case needs one. Dtypes are canonical.
  std::map<std::string, std::vector<std::string>> constraints;
};

// InvalidArgument lists the problems, one a line, each with `file` and its entry.
absl::StatusOr<std::vector<CrashRule>> ParseCrashRules(std::string_view json,
                                                       std::string_view file);

// Reads those in contracts/. Internal if the installation is damaged.
absl::StatusOr<std::vector<CrashRule>> PackagedCrashRules();

}  // namespace torchcts
