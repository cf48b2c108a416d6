#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/plan/keyword.h"
#include "server/plan/path_shape_filter.h"
#include "server/plan/target.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Applies all of a Selection but its levels.
class Selector {
 public:
  static constexpr int kMaxTargets = 250'000;

  struct Choice {
    // Why the case is deselected: a token and a sentence. Empty if it is wanted.
    std::string_view reason;
    std::string_view detail;
    // A target gave its whole id.
    bool named = false;
    // Empty: every trial.
    std::vector<std::string_view> trials;
  };

  // InvalidArgument lists every problem, one a line.
  static absl::StatusOr<Selector> Create(const v1::Selection& selection);

  // Those of --dtype: canonical, and without repeats.
  const std::vector<std::string>& dtypes() const { return dtypes_; }

  // False if every target names a dtype, and none names this one.
  bool TargetsReach(std::string_view dtype) const;

  // Notes which targets have matched. The result points into this object.
  Choice Choose(const v1::CaseInfo& info);

  // The targets, and the --deselect ones, that matched no case given to Choose.
  std::vector<const Target*> UnusedTargets() const { return targets_.Unused(); }
  std::vector<const Target*> UnusedDeselects() const { return deselect_.Unused(); }

 private:
  // Indexed by operator, so that a long list of ids costs little for each case.
  class TargetSet {
   public:
    void Add(Target target);
    const std::vector<Target>& all() const { return targets_; }
    std::vector<const Target*> Match(const v1::CaseInfo& info);
    std::vector<const Target*> Unused() const;

   private:
    std::vector<Target> targets_;
    std::vector<bool> used_;
    // The key "" has those that name no operator.
    absl::flat_hash_map<std::string, std::vector<size_t>> by_name_;
  };

  bool WantsRecording(const v1::CaseInfo& info) const;

  TargetSet targets_;
  TargetSet deselect_;
  KeywordExpression keyword_;
  PathShapeFilter path_shapes_;
  std::string suite_;
  std::vector<std::string> dtypes_;
  // Their names.
  std::vector<std::string> recordings_;
  // Reused, to spare an allocation for each case.
  std::string keyword_subject_;
};

// An id, or the first parts of one, that a target which matches no case was likely meant to be.
// Empty if none is close.
std::string NearestId(const Target& target, std::span<const v1::CaseInfo* const> cases);

}  // namespace torchcts
