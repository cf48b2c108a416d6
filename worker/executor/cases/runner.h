#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "worker/executor/base/progress.h"
#include "worker/executor/cases/catalog.h"
#include "worker/executor/cases/result.h"
#include "worker/executor/cases/trials.h"
#include "worker/executor/device/cache.h"
#include "worker/executor/shrink/reproducer.h"

namespace torchcts {

// As ExecutorRequest.RunCase in executor.proto.
struct CaseRequest {
  std::string id;
  std::vector<std::string> only_trials;
  std::vector<std::string> skip_trials;
  bool reference_only = false;
  bool halt_on_failure = false;
  bool list_trials = false;
};

// Runs cases. It keeps the last subject, so cases of one subject are quickest side by side.
class CaseRunner {
 public:
  CaseRunner(Library& library, const Device& device, Progress& progress)
      : library_(library), device_(device), progress_(progress) {}

  void Configure(Settings settings);
  const Settings& settings() const { return settings_; }
  // Never throws: what goes wrong in the harness is an ERROR of the case.
  CaseResult Run(const CaseRequest& request);
  // Never throws either: it gives what it has found so far.
  Diagnosis Diagnose(const DiagnoseRequest& request, const ScriptBackend& backend);
  std::vector<CaseInfo> ListCustomTests(const std::vector<std::string>& deadly);

 private:
  const Check& Open(const std::string& id);
  std::vector<TrialPlan> Plan(const Check& check, const CaseRequest& request);
  void RunTrials(const Check& check, const CaseRequest& request, CaseResult& result);
  // The call and its verdict; nullopt if the trial does not fit.
  std::optional<std::pair<Call, Verdict>> RunTrial(const Check& check, const CaseRequest& request,
                                                   const TrialPlan& plan);
  // False if there is no call to shrink.
  bool FindCulprit(const DiagnoseRequest& request, Search& search, const Bench& bench);
  bool PassesPlain(const Check& check, const CaseRequest& request, size_t sample);

  Library& library_;
  const Device& device_;
  Progress& progress_;
  Settings settings_;
  DeviceCache cache_{device_.get()};
  std::unique_ptr<TrialPlanner> planner_;
  // A user's module has run here, and may have changed any of PyTorch's settings.
  bool met_custom_code_ = false;
  // By sample, and whether for gradients.
  std::map<std::pair<size_t, bool>, bool> passes_plain_;
};

}  // namespace torchcts
