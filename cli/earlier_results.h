// What a results directory knows of cases that crashed or hung, for --adaptive-isolation.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The isolation sources of findings.
inline constexpr char kPreviousCrash[] = "adaptive_previous_crash";
inline constexpr char kPreviousTimeout[] = "adaptive_previous_timeout";
inline constexpr char kSuspectedHang[] = "adaptive_suspected_hang";

struct EarlierResults {
  struct Finding {
    v1::EarlierCrash crash;
    // Why it is not sent with the run. Empty if it is.
    std::string rejection;
  };

  bool enabled = true;
  std::vector<Finding> findings;
  // The files that were read, relative to the directory.
  std::vector<std::string> artifacts;
  // A line for each that could not be.
  std::vector<std::string> warnings;
};

// A run's hardware is not known until it has a worker, so this reads the files of every hardware
// key. `device` is as a user names it, or "auto"; other devices' results are passed over.
EarlierResults ReadEarlierResults(const std::filesystem::path& results_dir,
                                  std::string_view device);

}  // namespace torchcts
