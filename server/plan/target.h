// The ways of naming cases on a command line: ours, and TorchCTS's.
#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

#include "server/manifest/names.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {

Names SuiteNames();

// Names the cases that have all of its parts. An empty part stands for any.
struct Target {
  // As the user wrote it.
  std::string text;
  std::string suite;
  // The operator part of an id.
  std::string name;
  std::vector<std::string> checks;
  std::string dtype;
  std::string trial;
  // TorchCTS's ids have no variant, so in them `name` stands for all of an OpInfo's.
  bool any_variant = false;
  // A whole id, not a prefix or a path.
  bool exact = false;

  bool Matches(const v1::CaseInfo& info) const;
  // Our id of the case. Only for an exact target that has a dtype.
  std::string Id() const;
};

// Takes a case id, "ID#TRIAL", a prefix of ids, or a TorchCTS path or node id.
absl::StatusOr<Target> ParseTarget(std::string_view text);

// The case's node id in TorchCTS. Empty if it has none.
std::string NodeIdOf(const v1::CaseInfo& info);

// Replaces `words` with all that -k may match of a case, in lower case: its id, and the names
// that it has in TorchCTS.
void KeywordSubject(const v1::CaseInfo& info, std::string& words);

}  // namespace torchcts
