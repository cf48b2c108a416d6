// Groups failed cases by what one fix would mend. docs/causes.md gives the rules.
#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "server/report/case_record.h"

namespace torchcts {

struct Cause {
  enum Kind {
    kWrong,
    kCrash,  // Or a hang.
    kRaised,
    // An honest refusal, and no bug.
    kUnsupported,
  };

  Kind kind = kWrong;
  // "index_select gives wrong values, only when `index` has a storage offset". One line, safe for
  // a terminal.
  std::string title;
  // The innermost ones that fail, as "aten::add.Tensor". A scenario with none stands for itself.
  std::set<std::string> overloads;
  std::set<std::string> dtypes;
  // Ids, sorted.
  std::vector<std::string> cases;
  // The one that shows it best. It has a failure.
  CaseRecord example;
};

// The ranking is the same whatever the order in which the cases are added.
class CauseBook {
 public:
  // For a record that has a failure.
  void Add(const CaseRecord& record);
  // Those with the most cases first. Each case is in just one.
  std::vector<Cause> Rank() const;

  // The failures of one operator and kind that have the same needs.
  struct Bucket {
    // Their kinds. Without `complete` there may be more.
    std::set<std::string> needs;
    bool complete = false;
    Cause cause;
  };

 private:
  std::map<std::pair<std::string, Cause::Kind>,
           std::map<std::pair<bool, std::set<std::string>>, Bucket>>
      buckets_;
};

// Which kind of cause a failure has, by itself.
Cause::Kind KindOf(const v1::Failure& failure);

}  // namespace torchcts
