// Every scenario. docs/scenarios.md says what each checks, and how to add one.
#pragma once

#include "worker/executor/scenes/scenario.h"

namespace torchcts {

const Scenarios& AllScenarios();

// The parts of the table, a file each.
void AddAdversarial(Scenarios& all);
void AddContainers(Scenarios& all);
void AddDevices(Scenarios& all);
void AddGraphs(Scenarios& all);
void AddMemory(Scenarios& all);
void AddNarrowDtypes(Scenarios& all);
void AddNested(Scenarios& all);
void AddSparse(Scenarios& all);
void AddStreams(Scenarios& all);
void AddWorkloads(Scenarios& all);

inline constexpr auto kCompared = Scenario::kCompared;
inline constexpr auto kAlone = Scenario::kAlone;

}  // namespace torchcts
