// A scenario as a case: `suite/op/check/dtype`, with a trial for each of its acts.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/scenes/scene.h"

namespace torchcts {

struct Act {
  std::string name;
  Play play;
  // For a script: its text.
  std::string call;
};

struct Scenario {
  enum Kind {
    kCompared,  // It plays on CPU too, and what it shows is compared.
    kAlone,     // It plays on the device alone, and says itself what must hold.
  };

  std::string suite;
  std::string op;
  std::string check;
  int level = 0;
  // Capabilities, with spaces between.
  std::string needs;
  // As for HasDtype(); or "any" for one case, which computes in float32.
  std::string dtypes;
  Kind kind = kCompared;
  // Of the tolerance for what it shows.
  std::string category;
  std::vector<Act> acts;
  // Its largest tensor and all of them, where that is much.
  int tensor_mb = 0;
  int device_mb = 0;

  // "module:function" in worker/python/torchcts_scenarios/, if it needs the Python host.
  std::string python;
  // A function there that lists its trials, in place of `acts`.
  std::string python_trials;
  // In place of `op`: it has a case for each group of this kind in the corpus.
  std::string each;

  // For scripts: the overload that they cover, and the reference of ours that stands for it.
  std::string overload;
  std::string reference;
  // As in CaseInfo.
  std::string gate;
  std::vector<std::string> proven_gates;
};

using Scenarios = std::vector<Scenario>;

}  // namespace torchcts
