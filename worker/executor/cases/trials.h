// Which trials a case has, and how each is built. A trial's name is "SAMPLE", "SAMPLE/CHANGE" or
// "SAMPLE/CHANGE/LAYOUT"; with the seed, it alone fixes the trial's inputs.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "worker/executor/cases/checks.h"

namespace torchcts {

struct TrialPlan {
  std::string name;
  size_t sample = 0;
  // Null for a sample as it is.
  const Variation* variation = nullptr;
  std::vector<Change> changes;
};

// One subject's samples, with what CPU has said of them so far. Its cases share it.
class TrialPlanner {
 public:
  // Called before CPU is asked about a sample, with a name that a crash is charged to. If it
  // returns false, that question killed an earlier executor and is not asked.
  using Announce = std::function<bool(const std::string&)>;

  TrialPlanner(Subject subject, const Settings& settings)
      : subject_(std::move(subject)), settings_(settings) {}

  const Subject& subject() const { return subject_; }

  std::vector<TrialPlan> Plan(const Check& check, const Announce& announce);
  // Any trial of the check, whether or not the design chose it. Nullopt if there is none such.
  std::optional<TrialPlan> Find(const Check& check, const std::string& name,
                                const Announce& announce);
  // Nullopt if the changes turn out not to fit.
  std::optional<Trial> Build(const Check& check, const std::string& case_id, const TrialPlan& plan);

 private:
  struct Prepared {
    // With its out= targets; unset if CPU raises.
    std::optional<Call> call;
    std::optional<Axes> axes;
  };
  const Prepared* Prepare(size_t sample, bool with_axes, const Announce& announce);
  Changes ChangesOf(const Check& check, const Variation& variation, size_t sample,
                    const Announce& announce);
  // Few samples that CPU accepts, and that have every option between them.
  const std::vector<size_t>& Pool(size_t size, const Announce& announce);
  void PlanVariation(const Check& check, const Variation& variation, const Announce& announce,
                     std::vector<TrialPlan>& plans);
  int SampleCap(const Check& check) const;

  Subject subject_;
  const Settings& settings_;
  std::map<size_t, Prepared> prepared_;
  std::map<size_t, std::vector<size_t>> pools_;  // By size.
};

// The name under which CPU is asked about a sample: "s3/prepare".
inline constexpr char kPrepareStep[] = "prepare";

}  // namespace torchcts
