#include "worker/executor/shrink/search.h"

#include <algorithm>

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

// An error's first words, less the sizes that it names.
std::string Gist(const Finding& finding) {
  constexpr size_t kTellingPrefix = 60;
  if (finding.error_type == "AssertionError" && finding.symptom != "missing_error") return "";
  std::string gist = finding.message.substr(0, finding.message.find('\n'));
  std::erase_if(gist, [](unsigned char c) { return std::isalpha(c) == 0; });
  return gist.substr(0, kTellingPrefix);
}

}  // namespace

bool Search::Step(const std::function<void()>& action, bool needed) {
  // Steps that were not taken have no number, so a search that is begun again counts as before.
  const auto reached = [&](int step) { return step > step_; };
  const bool replaying = std::ranges::any_of(request_.fatal_steps, reached) ||
                         std::ranges::any_of(request_.spoiled_steps, reached);
  const std::chrono::duration<double> spent = std::chrono::steady_clock::now() - start_;
  if (!needed && (stopped_ || (!replaying && spent.count() >= request_.seconds * patience_))) {
    cut_ = true;
    return false;
  }
  if (std::ranges::count(request_.spoiled_steps, ++step_) > 0) return false;
  bench_.progress.BeginTrial(Cat(step_));
  return !Catch(action);
}

void Search::CheckDevice() {
  bench_.progress.Enter(TrialStage::kDevice);
  if (!bench_.device.HealthProblem().empty()) stopped_ = restart_ = true;
  bench_.progress.Enter(TrialStage::kReference);
}

Search::Answer Search::Try(const Edit& edit) {
  return Try(edit, [&](const Finding& other) {
    return other.symptom == finding_.symptom && Gist(other) == Gist(finding_);
  });
}

Search::Answer Search::Try(const Edit& edit, const std::function<bool(const Finding&)>& matches) {
  Answer answer = kOther;
  Trial edited = trial_;
  Step([&] {
    if (!edit(edited)) return;
    if (std::ranges::count(request_.fatal_steps, step_) > 0) {
      answer = kSame;
      return;
    }
    const Verdict verdict = JudgeTrial(edited, bench_);
    if (verdict.device_raised) CheckDevice();
    restart_ |= verdict.wrote_astray;
    if (!verdict.finding) {
      if (verdict.left_out.empty()) answer = kPasses;
      return;
    }
    if (is_fatal() || !matches(*verdict.finding)) return;
    finding_ = *verdict.finding;
    answer = kSame;
  });
  if (answer == kSame) trial_ = std::move(edited);
  return answer;
}

}  // namespace torchcts
