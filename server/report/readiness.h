// Whether each recorded model will run, and what stands in its way. docs/recordings.md gives the
// rules.
#pragma once

#include <cstdint>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "server/report/case_record.h"

namespace torchcts {

// Of one recording in one dtype.
struct Readiness {
  struct Operator {
    // The gravest first. kUnknown: it passed, and who did the work could not be told.
    enum State { kWrong, kMissing, kFallback, kUntested, kUnknown, kNative };

    bool NeedsWork() const { return state <= kFallback; }
    // "wrong", "missing" and so on.
    std::string_view StateName() const;

    std::string overload;
    State state = kNative;
    // Its own, and those of the operators in `holds_up`.
    int64_t calls = 0;
    // The model's operators that fail, or fall back, in it.
    std::set<std::string> holds_up;
    // A case that shows the state; and unless that passed, why.
    std::string example;
    std::string detail;
  };
  enum Verdict { kWillRun, kWillNotRun, kCannotTell };

  // "will_run", "will_not_run" or "unknown".
  std::string_view VerdictName() const;
  // "will not run: 1 operator is missing"
  std::string Sentence() const;
  // "12.5%"
  std::string ShareOf(const Operator& op) const;

  std::string recording;
  std::string dtype;
  Verdict verdict = kCannotTell;
  int64_t calls = 0;
  // Those whose cases were not selected, or have not finished.
  int64_t absent_calls = 0;
  bool incomplete = false;
  // Those that need work, then the untested, then the rest; each by its calls.
  std::vector<Operator> operators;
};

// The same whatever the order in which the cases are added.
class ModelBook {
 public:
  // For a record that has a model.
  void Add(const CaseRecord& record);
  // Of the recordings of which a case ran.
  std::vector<Readiness> Assess() const;

 private:
  // By recording and dtype, then by id.
  std::map<std::pair<std::string, std::string>, std::map<std::string, CaseRecord>> records_;
};

// For a result's metadata, and the page.
nlohmann::json ReadinessFields(const ModelBook& book);

}  // namespace torchcts
