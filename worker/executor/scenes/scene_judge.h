// Plays a scenario's trial on CPU and on the device, and says who, if anyone, is wrong.
#pragma once

#include <functional>

#include "worker/executor/judge/judge.h"
#include "worker/executor/judge/outcomes.h"
#include "worker/executor/scenes/scenario.h"

namespace torchcts {

// Plays again on CPU for a second opinion, of one of Opinions' kinds.
using SecondOpinion = std::function<Record(int kind)>;

// `reference` is empty for a scenario that plays alone.
Assessment AssessRecord(const Record& reference, const Record& actual, const std::string& category,
                        const SecondOpinion& second_opinion, const Settings& settings);

// `setup` is that of the play on the device.
Verdict JudgeAct(const Scenario& scenario, const Play& play, const Scene::Setup& setup,
                 const Bench& bench);

}  // namespace torchcts
