// What became of each case in one run, be it live or in a result file.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>

#include "cli/compare/signature.h"
#include "server/plan/selector.h"
#include "server/report/run_record.h"

namespace torchcts {

struct CaseOutcome {
  enum Kind {
    kPassed,
    kFailed,
    // It was selected, and then filtered, skip-marked or skipped; or there is no such case.
    kNotRun,
    // The run says nothing of it: it was not selected, or the run ended first.
    kOutside,
  };
  static constexpr char kAbsent[] = "absent";

  Kind kind = kOutside;
  // Only some trials were asked for.
  bool partial = false;
  int trials = 0;
  // For kFailed, with the overload of its gravest failure.
  Signature signature;
  std::string overload;
  // For kNotRun.
  std::string reason;
  // As in CaseInfo.
  std::string op;
  std::string contract_key;
  int level = 0;
};

// "passed", "wrong_value in 2 trials", "did not run (op_excluded)".
std::string Describe(const CaseOutcome& outcome);

// As much of a CaseInfo as an id tells.
v1::CaseInfo InfoOfId(const std::string& id);

// From a result's metadata. TorchCTS's has none.
std::optional<v1::Selection> SelectionOf(const nlohmann::json& metadata);

class RunOutcomes {
 public:
  struct Facts {
    // Where the references led. Empty for a live run.
    std::filesystem::path path;
    std::string device;
    std::string pytorch_version;
    // As resolved. TorchCTS's results have none.
    std::optional<v1::Selection> selection;
    // Every planned case has its result.
    bool finished = false;
    // It left cases out for --budget.
    bool budget_spent = false;
    // Its ids are ours, and not TorchCTS's.
    bool ours = true;
  };

  // A file, or the newest result of a results directory.
  static absl::StatusOr<RunOutcomes> Read(const std::filesystem::path& path);
  // For a run that has ended.
  static absl::StatusOr<RunOutcomes> Of(const RunRecord& run);

  RunOutcomes(Facts facts, std::map<std::string, CaseOutcome> recorded);

  const Facts& facts() const { return facts_; }
  // The cases that the run lists, by id. Only Find() tells kOutside from kNotRun.
  const std::map<std::string, CaseOutcome>& recorded() const { return recorded_; }

  // For any id, listed or not.
  CaseOutcome Find(const std::string& id);

 private:
  bool AskedFor(const std::string& id, const CaseOutcome& outcome);
  bool WouldSelect(const std::string& id);

  Facts facts_;
  std::map<std::string, CaseOutcome> recorded_;
  std::optional<Selector> selector_;
};

}  // namespace torchcts
