// Scenarios and users' own tests, as cases.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "worker/executor/cases/catalog.h"
#include "worker/executor/cases/result.h"
#include "worker/executor/scenes/scenario.h"

namespace torchcts {

inline constexpr std::string_view kCustomSuite = "custom";

struct CaseRequest;

void ListScenarios(Library& library, Dtype dtype, std::vector<CaseInfo>& cases);

// It imports the tests' files. Each is named as a trial meanwhile, and the `deadly` ones, which
// killed an earlier executor, are not imported. One that is not collected is a case, which fails.
std::vector<CaseInfo> ListCustomTests(const std::vector<std::string>& deadly, const Bench& bench);

// Nullopt if the id is not a scenario's.
std::optional<Scenario> FindScenario(const std::string& id);

// The calls that its one chosen trial makes.
std::vector<Call> CallsOfScenario(const Scenario& scenario, const CaseRequest& request,
                                  const Bench& bench, bool on_cpu);

// `bench.dtype` is not read.
void RunScenario(const Scenario& scenario, const CaseRequest& request, Bench bench,
                 CaseResult& result);

}  // namespace torchcts
