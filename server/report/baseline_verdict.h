#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

namespace torchcts {

// How a run stands to a file of known failures.
struct BaselineVerdict {
  enum Kind { kNew, kChanged, kFixed, kVanished };
  static constexpr std::string_view kKindNames[] = {"new", "changed", "fixed", "vanished"};

  struct Difference {
    Kind kind = kNew;
    // "wrong_value in 2 trials"
    std::string detail;
  };

  std::string file;
  // The cases that failed as the file says, and those of them that did so in fewer trials.
  int64_t known = 0;
  int64_t eased = 0;
  // The file's cases that the run cannot judge: it did not select them whole, or ended first.
  int64_t unchecked = 0;
  // By case id.
  std::map<std::string, Difference> differences;
  // The run's own, unless it came to its end.
  int exit_code = 0;
};

}  // namespace torchcts
