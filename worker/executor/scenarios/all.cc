#include "worker/executor/scenarios/all.h"

#include "worker/executor/scenes/python.h"

namespace torchcts {

const Scenarios& AllScenarios() {
  static const Scenarios scenarios = [] {
    Scenarios all;
    for (const auto add :
         {AddAdversarial, AddContainers, AddDevices, AddGraphs, AddMemory, AddNarrowDtypes,
          AddNested, AddSparse, AddStreams, AddWorkloads, AddPythonScenarios}) {
      add(all);
    }
    return all;
  }();
  return scenarios;
}

}  // namespace torchcts
