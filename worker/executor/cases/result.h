// A case's result, gathered trial by trial. The fields are those of CaseResult in case.proto.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "worker/executor/calls/call.h"
#include "worker/executor/judge/judge.h"

namespace torchcts {

struct Failure {
  std::string trial;
  std::string call;
  std::string shapes;
  std::string overload;
  Finding finding;
};

struct LeftOut {
  std::string reason;
  int count = 0;
  std::string trial;
  std::string call;
  std::string detail;
};

struct CaseResult {
  std::string id;
  int trials = 0;
  int failed_trials = 0;
  std::set<std::string> covers;
  std::vector<Failure> failures;
  std::vector<LeftOut> left_out;
  Precision precision;
  Outcome::Execution execution = Outcome::kNative;
  std::set<std::string> fallbacks;
  double duration_ms = 0;
  double operator_ms = 0;
  // As in ExecutorReply.Finished.
  bool restart = false;
  std::string broken_by_trial;
  std::vector<std::string> trial_names;
  enum Wants { kNothing, kPythonHost, kNewProcess } wants = kNothing;

  void Add(const std::string& trial, const Call& call, const Verdict& verdict);
  // For a trial that was judged, and the overload that it covers, if any. Its failure is not added.
  void Count(const Verdict& verdict, const std::string& overload);
  void AddFailure(Failure failure);
  void LeaveOut(const std::string& trial, const std::string& call, const std::string& reason,
                const std::string& detail);
  // "PASS", "FAIL", "ERROR" or "SKIP".
  const char* Status() const;
};

}  // namespace torchcts
