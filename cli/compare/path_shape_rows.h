// What the packaged corpus knows of a path shape, and a result does not.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

struct PathShapeRow {
  // As in CaseInfo.
  std::string op;
  std::vector<std::string> labels;
  // The kernel branch that it aims at.
  std::string intent;
};

bool IsPathShape(const v1::CaseInfo& info);

// By the operator part of its cases' ids. The first call reads the corpus.
std::optional<PathShapeRow> FindPathShape(const std::string& name);

}  // namespace torchcts
