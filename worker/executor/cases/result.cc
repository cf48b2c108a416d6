#include "worker/executor/cases/result.h"

#include <algorithm>

namespace torchcts {
namespace {

constexpr size_t kFailuresPerSymptom = 3;

// A wrong answer matters more than an honest refusal.
int Gravity(const Failure& failure) {
  if (failure.finding.symptom == "not_implemented" || failure.finding.symptom == "fallback")
    return 0;
  return failure.finding.error_type == "AssertionError" ? 2 : 1;
}

}  // namespace

void CaseResult::Add(const std::string& trial, const Call& call, const Verdict& verdict) {
  restart |= verdict.wrote_astray;
  if (!verdict.left_out.empty())
    return LeaveOut(trial, Describe(call), verdict.left_out, verdict.detail);
  Count(verdict, call.op->name);
  if (!verdict.finding) return;
  AddFailure({trial, Describe(call), DescribeShapes(call), call.op->name, *verdict.finding});
}

void CaseResult::Count(const Verdict& verdict, const std::string& overload) {
  ++trials;
  if (!overload.empty() && (!verdict.finding || verdict.finding->error_type == "AssertionError"))
    covers.insert(overload);
  execution = std::max(execution, verdict.execution);
  fallbacks.insert(verdict.fallbacks.begin(), verdict.fallbacks.end());
  precision.Merge(verdict.precision);
  if (!verdict.finding) return;
  ++failed_trials;
  restart |= verdict.finding->symptom == "stray_write";
}

void CaseResult::AddFailure(Failure failure) {
  const size_t alike = std::ranges::count(failures, failure.finding.symptom,
                                          [](const Failure& f) { return f.finding.symptom; });
  if (alike >= kFailuresPerSymptom) return;
  failures.push_back(std::move(failure));
  std::ranges::stable_sort(failures, std::greater(), Gravity);
}

void CaseResult::LeaveOut(const std::string& trial, const std::string& call,
                          const std::string& reason, const std::string& detail) {
  const auto known = std::ranges::find(left_out, reason, &LeftOut::reason);
  if (known != left_out.end()) {
    ++known->count;
  } else {
    left_out.push_back({reason, 1, trial, call, detail});
  }
}

const char* CaseResult::Status() const {
  if (failures.empty()) return trials > 0 ? "PASS" : "SKIP";
  return failures.front().finding.error_type == "AssertionError" ? "FAIL" : "ERROR";
}

}  // namespace torchcts
