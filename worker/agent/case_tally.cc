#include "worker/agent/case_tally.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

void Bound(std::string* text) {
  constexpr size_t kMaxBytes = 8192;
  if (text->size() > kMaxBytes) *text = TextHead(*text, kMaxBytes);
}

template <typename T>
void Bound(google::protobuf::RepeatedPtrField<T>* list) {
  constexpr int kMaxEntries = 16;
  if (list->size() > kMaxEntries) list->DeleteSubrange(kMaxEntries, list->size() - kMaxEntries);
}

}  // namespace

void CaseTally::Charge(v1::Failure failure) { deaths_.push_back(std::move(failure)); }

void CaseTally::Excuse(const v1::Failure& failure) {
  if (excused_.count() == 0) {
    excused_.set_reason("framework_bug");
    excused_.set_trial(failure.trial());
    excused_.set_call(failure.call());
    excused_.set_detail(failure.message());
  }
  excused_.set_count(excused_.count() + 1);
}

void CaseTally::AddAttempt(const Answer& answer) {
  breaks_ += rest_was_cut_;
  rest_ = answer.reply.finished().result();
  // A trial may rightly break the device: on CUDA a bad index raises by an assert that does.
  rest_was_cut_ = !answer.reply.finished().broken_by_trial().empty() && !rest_.failures().empty();
  if (rest_.status() == v1::STATUS_FAIL && worst_ != v1::STATUS_ERROR) worst_ = v1::STATUS_FAIL;
  if (rest_.status() == v1::STATUS_ERROR) worst_ = v1::STATUS_ERROR;
  const auto earlier = std::ssize(failures_);
  for (v1::Failure& failure : *rest_.mutable_failures()) {
    const auto is_same = [&](const v1::Failure& other) {
      return other.trial() == failure.trial() && other.symptom() == failure.symptom();
    };
    if (std::any_of(failures_.begin(), failures_.begin() + earlier, is_same)) continue;
    if (failure.output_tail().empty()) failure.set_output_tail(answer.output);
    failures_.push_back(std::move(failure));
  }
  rest_.clear_failures();
}

void CaseTally::GiveUp(const std::string& why) { gave_up_ = why; }

v1::CaseResult CaseTally::Total() const {
  v1::CaseResult result = rest_;
  for (const v1::Failure& failure : deaths_) *result.add_failures() = failure;
  for (const v1::Failure& failure : failures_) *result.add_failures() = failure;
  const int set_aside = static_cast<int>(deaths_.size()) + breaks_;
  result.set_trials(result.trials() + set_aside);
  result.set_failed_trials(result.failed_trials() + set_aside);
  if (excused_.count() > 0) *result.add_left_out() = excused_;

  if (!gave_up_.empty()) {
    if (result.failures().empty()) {
      v1::Failure& failure = *result.add_failures();
      failure.set_symptom("harness");
      failure.set_error_type("ProcessCrash");
      failure.set_message(excused_.detail());
    }
    absl::StrAppend(result.mutable_failures(0)->mutable_message(), ". ", gave_up_);
  }
  if (!deaths_.empty() || (!gave_up_.empty() && worst_ != v1::STATUS_FAIL)) {
    result.set_status(v1::STATUS_ERROR);
  } else if (worst_ != v1::STATUS_UNSPECIFIED) {
    result.set_status(worst_);
  } else if (excused_.count() > 0 && result.trials() == 0) {
    result.set_status(v1::STATUS_SKIP);
    result.set_skip_reason(excused_.reason());
    result.set_skip_detail(excused_.detail());
  }
  if (result.status() != v1::STATUS_SKIP) {
    result.clear_skip_reason();
    result.clear_skip_detail();
  }
  BoundResult(result);
  return result;
}

void BoundResult(v1::CaseResult& result) {
  Bound(result.mutable_failures());
  Bound(result.mutable_left_out());
  Bound(result.mutable_skip_detail());
  Bound(result.mutable_quality_warning());
  for (v1::Failure& failure : *result.mutable_failures()) {
    for (std::string* text : {failure.mutable_message(), failure.mutable_traceback(),
                              failure.mutable_call(), failure.mutable_shapes()}) {
      Bound(text);
    }
  }
  for (v1::LeftOut& left_out : *result.mutable_left_out()) {
    Bound(left_out.mutable_call());
    Bound(left_out.mutable_detail());
  }
}

}  // namespace torchcts
