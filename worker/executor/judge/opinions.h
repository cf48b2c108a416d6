// What else CPU has to say about a trial, beyond its plain result. Each is worked out on first
// use, since most trials need none. A null outcome means that CPU has no such opinion.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "worker/executor/device/outcome.h"
#include "worker/executor/device/trial.h"

namespace torchcts {

class Opinions {
 public:
  enum Kind {
    kWide,        // In float64.
    kSingle,      // In float32, for narrower inputs: what most kernels compute in.
    kMagnitudes,  // In float64 on absolute values: the sum of a sum-like operator's terms.
    kFlushed,     // With subnormal inputs as zero.
    kUnrounded,   // With float64 for the integer dtype that floats are converted to.
    kRepoisoned,  // With other poison in fresh memory.
    kNudged,      // And the kNudges - 1 after it: in float64, with inputs moved by up to an ULP.
  };
  static constexpr int kNudges = 10;
  // The same in the tested dtype, which shows how much CPU's own rounding scatters.
  static constexpr int kJittered = kNudged + kNudges;
  static constexpr int kCount = kJittered + kNudges;

  // Opinions are reduced to their invariants, as `reference` already is.
  // `source`, if set, gives them in place of the trial's call.
  Opinions(const Trial& trial, const Outcome& reference, std::function<Outcome(int)> source = {})
      : trial_(trial), reference_(reference), source_(std::move(source)) {}

  // That opinion's values for one output; undefined if it has none of the right shape.
  at::Tensor Of(int kind, size_t output);

 private:
  std::optional<Trial> Variant(int kind) const;

  const Trial& trial_;
  const Outcome& reference_;
  std::function<Outcome(int)> source_;
  std::map<int, Outcome> outcomes_;
};

}  // namespace torchcts
