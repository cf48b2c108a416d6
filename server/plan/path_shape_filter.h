#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "server/manifest/names.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The keys of a path shape's labels, and the tiers that run unasked.
Names PathShapeKeys();
Names DefaultTiers();

// Applies a Selection's path_shape_labels and only_path_shapes.
class PathShapeFilter {
 public:
  // Why a case is deselected: a token and a sentence. Empty if it is wanted.
  struct Refusal {
    std::string_view reason;
    std::string_view detail;
  };

  static absl::StatusOr<PathShapeFilter> Create(const v1::Selection& selection);

  // `named`: a target gave the case's whole id.
  Refusal Check(const v1::CaseInfo& info, bool named) const;

 private:
  bool only_path_shapes_ = false;
  // Whole labels, by their key.
  std::map<std::string, std::vector<std::string>, std::less<>> wanted_;
};

}  // namespace torchcts
