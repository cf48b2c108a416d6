// Runs whose results a command uses itself. They write no artifacts.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "cli/session.h"

namespace torchcts {

struct Collected {
  // With the contract's text, if it succeeded.
  v1::RunEnd end;
  std::string pytorch_version;
  // By case id: the results, and the reasons of those that did not run.
  std::map<std::string, v1::CaseResult> results;
  std::map<std::string, std::string> not_run;
  // Each case of the plan has one or the other.
  bool is_whole = false;
};

using ShowResult = std::function<void(const v1::CaseResult&)>;

// It shows the progress, and the failures unless there is a `show` for each result.
Collected RunAndCollect(const v1::RunSpec& spec, const ServiceOptions& service, Console& console,
                        ShowResult show = nullptr);

struct Planned {
  v1::RunEnd end;
  // Without the deselected ones.
  std::vector<v1::PlannedCase> cases;
};

struct PlanKeeper final : RunObserver {
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    cases.insert(cases.end(), event.plan().cases().begin(), event.plan().cases().end());
    return absl::OkStatus();
  }

  std::vector<v1::PlannedCase> cases;
};

Planned PlanOnly(v1::RunSpec spec, const ServiceOptions& service, Console& console);

// Runs the cases that define a contract. The coordinator keeps it. `spec` may choose workers.
Collected CollectOnCpu(const ServiceOptions& service, Console& console, v1::RunSpec spec = {});

}  // namespace torchcts
