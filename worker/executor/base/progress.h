#pragma once

#include <string_view>

#include "worker/executor/progress_page.h"

namespace torchcts {

// The executor's pen for its ProgressPage.
class Progress {
 public:
  explicit Progress(ProgressPage& page) : page_(page) {}

  void BeginCase(std::string_view id) {
    Write(page_.case_id, id);
    BeginTrial("");
  }
  void BeginTrial(std::string_view name) {
    Write(page_.trial, name);
    SetCall("");
    Enter(TrialStage::kReference);
  }
  const char* trial() const { return page_.trial; }
  void SetCall(std::string_view call) { Write(page_.call, call); }
  void Enter(TrialStage stage) {
    page_.stage = stage;
    ++page_.step;
  }

 private:
  template <size_t N>
  static void Write(char (&field)[N], std::string_view text) {
    field[text.copy(field, N - 1)] = '\0';
  }

  ProgressPage& page_;
};

}  // namespace torchcts
