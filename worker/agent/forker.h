// Starts executors as forks of a process that has loaded PyTorch and nothing else, so that a new
// one costs milliseconds. Each loads the backend and opens the device by itself.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <functional>
#include <memory>

#include "proto/shared/descriptor.h"
#include "proto/shared/process.h"

namespace torchcts {

class Forker {
 public:
  // While PyTorch loads, for at most `limit`, `cancelled` is asked several times a second.
  Forker(absl::Duration limit, std::function<bool()> cancelled)
      : limit_(limit), cancelled_(std::move(cancelled)) {}

  // Begins to load PyTorch for this executor's command, and does not wait.
  void Preload(const ProcessOptions& command);
  // As Process::Spawn(), which it uses where forking fails: that start then shows the cause.
  absl::StatusOr<std::unique_ptr<Process>> Start(const ProcessOptions& command);
  // The next executor gets PyTorch as it is on disk then.
  void Clear();

 private:
  // 0 if there is none.
  absl::StatusOr<int> Fork(const ProcessOptions& command);

  const absl::Duration limit_;
  const std::function<bool()> cancelled_;
  std::vector<std::string> loaded_;
  // Null where `loaded_` cannot be forked.
  std::unique_ptr<Process> parent_;
  Descriptor socket_;
};

}  // namespace torchcts
