// Finds out about one case, from results or from the planner.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>

#include "cli/collection.h"
#include "cli/run_options.h"
#include "server/plan/target.h"
#include "server/report/case_record.h"

namespace torchcts {

struct PastCase {
  std::filesystem::path file;
  // No later result was read.
  bool newest = false;
  std::string device;
  std::string pytorch_version;
  // As much as a result keeps.
  v1::CaseInfo info;
  CaseRecord record;
  int failed_trials = 0;
};

// What the newest result tells of a case that it lacks.
struct Absence {
  // Empty if there is no result, or if it has the case.
  std::filesystem::path file;
  std::optional<v1::Selection> selection;
  bool finished = false;
  // One of its ids that the case's may be a slip for.
  std::string nearest;
};

// Looks in `file`; without one, in the newest result of `results_dir` and then in a few before it.
absl::StatusOr<std::optional<PastCase>> FindInResults(const std::string& id,
                                                      const std::filesystem::path& file,
                                                      const std::filesystem::path& results_dir,
                                                      Absence& absence);

// The cases that `target` names, as a run that does not name them would plan them. Where there are
// none, the end's exit code is that of `run`.
Planned FindInPlan(const Target& target, RunOptions options, Console& console);

}  // namespace torchcts
