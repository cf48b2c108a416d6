// How the names and regexes in a manifest meet the operators of cases.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "server/manifest/manifest.h"
#include "server/plan/contract.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {

// A manifest's skip_ops.
class SkippedOperators {
 public:
  SkippedOperators(const Manifest& manifest, const Contract& contract);

  bool Excludes(const v1::CaseInfo& info) const;

 private:
  // Every entry, less its prefix.
  absl::flat_hash_set<std::string> names_;
  // The entries that can only mean a dispatcher's operator. They also exclude an OpInfo that
  // calls nothing else.
  absl::flat_hash_set<std::string> dispatcher_names_;
};

// Says whether a claim holds for an operator, and searches only once for each pair.
class ClaimMatcher {
 public:
  // `claim` and `op` must outlive this object. InvalidArgument if a regex is too costly.
  absl::StatusOr<bool> Holds(const Claim& claim, std::string_view op);

 private:
  absl::flat_hash_map<std::pair<const Claim*, std::string_view>, bool> answers_;
};

// A line for each skip_ops entry, and each regex, that fits no operator in the contract.
std::vector<std::string> OperatorWarnings(const Manifest& manifest, const Contract& contract);

}  // namespace torchcts
