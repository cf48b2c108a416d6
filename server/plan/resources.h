// How much memory a run may use, and which cases need more.
#pragma once

#include <optional>
#include <string>

#include "server/manifest/manifest.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// The least of what the flags, the manifest and the hardware allow.
class MemoryLimits {
 public:
  struct Shortfall {
    // The need, the limit, and where the limit comes from.
    std::string detail;
    // Nobody stated the limit: it is the hardware's size as a worker found it.
    bool detected = false;
  };

  // Before a run has a device, an empty one gives the limits that are stated.
  MemoryLimits(const v1::RunSpec& spec, const Manifest& manifest, const v1::DeviceInfo& device);

  // Unset if the case fits. A stated limit is named before a detected one.
  std::optional<Shortfall> Check(const v1::CaseInfo& info) const;

  // For executors, which hold each trial to the same limits.
  void Fill(v1::RunSettings& settings) const;

 private:
  struct Limit {
    // 0: none.
    double mb = 0;
    const char* source = "";
    bool detected = false;
  };
  static Limit Least(const Limit& a, const Limit& b);

  Limit tensor_;
  Limit device_;
  Limit system_;
  bool unified_;
};

}  // namespace torchcts
