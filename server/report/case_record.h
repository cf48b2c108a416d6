// What a report needs to know of one case, whether from a run or from a result file.
#pragma once

#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "torchcts/v1/case.pb.h"

namespace torchcts {

struct CaseRecord {
  std::string id;
  std::string suite;
  std::string op;
  std::string check;
  // Without "torch.". Empty if it has none.
  std::string dtype;
  // Joined by commas.
  std::string capability;
  std::string input_condition;
  int level = 0;
  std::optional<v1::ModelCalls> model;

  // Empty for a case that was not run.
  std::string status;
  bool skip_marked = false;
  // Why it was not run, or was skipped.
  std::string reason;
  std::string detail;

  // Only some trials were asked for, so the status is not the whole case's.
  bool partial = false;
  int64_t trials = 0;
  // Trials, by reason.
  std::map<std::string, int64_t> left_out;
  std::optional<double> max_error;
  std::optional<double> max_ulps;
  std::string quality_warning;
  std::string execution;
  std::vector<std::string> fallbacks;
  // For a case that failed.
  std::optional<v1::Failure> failure;
  std::string rerun;
};

CaseRecord NotRunRecord(const v1::PlannedCase& planned);
CaseRecord ResultRecord(const v1::PlannedCase& planned, const v1::CaseResult& result,
                        std::string rerun);

// From the members of a file's "skips" and "results". A field of the wrong type counts as missing.
CaseRecord NotRunRecord(const std::string& id, const nlohmann::json& fields);
CaseRecord ResultRecord(const std::string& id, const nlohmann::json& fields);

// The same leniency for other parts of a file: null, "", nullopt, 0 or false where one is missing.
const nlohmann::json& Field(const nlohmann::json& object, std::string_view key);
std::string TextField(const nlohmann::json& object, std::string_view key);
std::optional<double> RealField(const nlohmann::json& object, std::string_view key);
int CountField(const nlohmann::json& object, std::string_view key);
bool FlagField(const nlohmann::json& object, std::string_view key);

}  // namespace torchcts
