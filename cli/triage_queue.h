// The cases that `torchcts triage` looks at, and the runs that rerun them.
#pragma once

#include <absl/status/status.h>

#include <set>
#include <span>
#include <string>
#include <vector>

#include "cli/earlier_results.h"
#include "cli/triage_seed.h"
#include "cli/triage_verdict.h"

namespace torchcts {

class TriageQueue {
 public:
  // It takes only cases up to `level`, and of these canonical `dtypes` if there are any. `seed`
  // must outlive it.
  TriageQueue(const TriageSeed& seed, int level, std::vector<std::string> dtypes)
      : seed_(seed), level_(level), dtypes_(std::move(dtypes)) {}

  void AddFailures();
  // The seed's cases that the targets name. NotFound, and nothing added, if one names none there.
  absl::Status AddNamed(std::span<const std::string> targets);
  // The same from the plan of those targets, which also knows the cases that the seed lacks.
  absl::Status AddNamed(std::span<const std::string> targets,
                        std::span<const v1::PlannedCase> plan);
  void AddEarlierCrashes(const EarlierResults& earlier);
  // Those that a crash rule isolates.
  void AddKnownCrashers(std::span<const v1::PlannedCase> plan);

  std::vector<Suspect>& suspects() { return suspects_; }
  // By level or dtype.
  int left_out() const { return left_out_; }

 private:
  // `record` stands in where the seed has none. A trial that is there already is not added again.
  void Add(CaseRecord record, std::string_view trial, std::string_view source);
  void Add(Suspect suspect);

  const TriageSeed& seed_;
  const int level_;
  const std::vector<std::string> dtypes_;
  std::vector<Suspect> suspects_;
  std::set<std::pair<std::string, std::string>> added_;
  int left_out_ = 0;
};

// Moves as many of `waiting` as one run can take into `spec`, and returns them.
std::vector<Suspect*> FillRun(const TriageSeed& seed, std::vector<Suspect*>& waiting,
                              v1::RunSpec& spec);

}  // namespace torchcts
