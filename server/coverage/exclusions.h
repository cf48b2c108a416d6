// coverage_exclusions.json: overloads that have no case, each with its reason.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/civil_time.h>

#include <span>
#include <string>
#include <vector>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

inline constexpr char kExclusionsFile[] = "coverage_exclusions.json";
inline constexpr size_t kMaxExclusionsBytes = size_t{8} << 20;

struct Exclusion {
  std::string name;
  // exact, base or regex.
  std::string match;
  std::string surface;
  std::string category;
  // The coverage status that its category gives.
  std::string_view status;
  std::string reason;
  std::string owner;
  absl::CivilDay review_after;
  // The names of the live overloads that it matches.
  std::vector<std::string> matched;
  bool is_built_in = false;
};

// InvalidArgument lists each wrong entry. One that matches none of `overloads` is wrong, unless it
// is built in: that list serves every PyTorch.
absl::StatusOr<std::vector<Exclusion>> ParseExclusions(std::string_view text, std::string_view file,
                                                       std::span<const v1::Overload> overloads,
                                                       bool is_built_in);

// Those of ./coverage_exclusions.json, if there is one, and then the built-in ones.
absl::StatusOr<std::vector<Exclusion>> LoadExclusions(std::span<const v1::Overload> overloads);

// As the dispatcher spells it: with "aten::" and without ".default".
std::string OverloadName(std::string_view typed);

// 'did you mean ...?', or where to look.
std::string SuggestOverload(std::string_view name, std::span<const v1::Overload> overloads);

}  // namespace torchcts
