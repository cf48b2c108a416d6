// Runs one trial on CPU and on the device, and says who, if anyone, is wrong.
#pragma once

#include <optional>
#include <set>
#include <string>

#include "worker/executor/base/progress.h"
#include "worker/executor/base/settings.h"
#include "worker/executor/device/device.h"
#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"
#include "worker/executor/judge/values.h"

namespace torchcts {

struct Verdict {
  // Set, to a reason of LeftOut in case.proto, for a trial that counts neither way.
  std::string left_out;
  std::string detail;
  // Set if the device failed.
  std::optional<Finding> finding;
  Precision precision;
  Outcome::Execution execution = Outcome::kNative;
  std::set<std::string> fallbacks;
  // The device raised, as it should or not, and may be unfit for more work.
  bool device_raised = false;
  bool out_of_memory = false;
  // A kernel wrote outside its tensors, and perhaps beyond the guards too.
  bool wrote_astray = false;
  // Why it is left out.
  bool cpu_raised = false;
};

struct Bench {
  const Device& device;
  const Settings& settings;
  Progress& progress;
  // The case's own dtype, which is claimed whatever the settings say.
  Dtype dtype;
  // Run all that CPU might be asked, and nothing on the device.
  bool reference_only = false;
};

Verdict JudgeTrial(const Trial& trial, const Bench& bench);

// Makes a pass by fallback a failure, if the run asks for that.
Verdict HoldToNoFallback(Verdict verdict, const Bench& bench);

}  // namespace torchcts
