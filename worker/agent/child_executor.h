#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>

#include "proto/shared/process.h"
#include "worker/agent/executor.h"
#include "worker/agent/forker.h"

namespace torchcts {

// Starts an executor as a child process, and does not wait for its hello. While it is waited for,
// `cancelled` is asked several times a second.
absl::StatusOr<std::unique_ptr<Executor>> SpawnExecutor(ProcessOptions command,
                                                        std::function<bool()> cancelled,
                                                        Forker* forker = nullptr);

}  // namespace torchcts
