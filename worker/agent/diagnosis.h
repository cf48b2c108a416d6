#pragma once

#include "worker/agent/executor_pool.h"

namespace torchcts {

// Has the case's gravest failure shrunk and explained, if the run asks for that, through as many
// executors as it kills. It changes nothing else in the result. Trouble with the pool only leaves
// the diagnosis out, and shows again at the pool's next use.
void Diagnose(ExecutorPool& pool, v1::CaseResult& result);

}  // namespace torchcts
