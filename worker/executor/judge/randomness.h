// Judges operators that draw random numbers. No stream is the right one, so only their behaviour
// under seeds, their support and their distribution are asked for.
#pragma once

#include <functional>
#include <optional>

#include "worker/executor/device/execute.h"

namespace torchcts {

// One draw: written in full, and within the operator's Rule::kSupport.
std::optional<Finding> JudgeDraw(const Call& call, const Outcome& reference, const Outcome& actual);

// Runs the trial on the device again, with this generator or the default one. Throws a Finding if
// that fails.
using Draw = std::function<Outcome(const std::optional<at::Generator>&)>;

std::optional<Finding> JudgeSeeding(const Trial& trial, const Device& device, const Draw& draw);
std::optional<Finding> JudgeGenerator(const Trial& trial, const Device& device, const Draw& draw);
std::optional<Finding> JudgeDistribution(const Trial& trial, const Device& device,
                                         const Draw& draw);

// Whether two samples of independent draws, each sorted and of equal size, come from different
// distributions. `landmarks` is a third, from the same source as `reference`. Numbers within
// `epsilon` of each other count as equal. Returns what differs, or "".
std::string CompareSamples(const std::vector<double>& landmarks,
                           const std::vector<double>& reference, const std::vector<double>& actual,
                           double epsilon);

}  // namespace torchcts
