// Where the executor is, kept in a page of memory that it shares with its worker.
//
// The executor names each trial here before it runs, so that a crash or a hang has an owner. A
// page costs no system call, which matters when a trial takes tens of microseconds.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

namespace torchcts {

// The descriptors that an executor started with --serve inherits.
inline constexpr int kExecutorSocketFd = 3;
inline constexpr int kProgressPageFd = 4;  // A file of sizeof(ProgressPage) zeros, to map shared.

// With this flag a host loads PyTorch alone, and then forks an executor for each message on this
// socket: a byte, with the files for these descriptors. The executor answers with its process id,
// once the worker has adopted it.
inline constexpr char kForkFlag[] = "--fork";
inline constexpr int kForkSocketFd = 5;
inline constexpr std::array kForkedDescriptors = {1, 2, kExecutorSocketFd, kProgressPageFd};

enum class TrialStage : uint32_t {
  kIdle = 0,   // Not in a case.
  kReference,  // Building inputs, running on CPU or judging: no device code is meant to run.
  kDevice,
};

struct ProgressPage {
  // Grows at each change of case, trial or stage. While it stands still, the trial's clock runs.
  std::atomic<uint64_t> step;
  std::atomic<TrialStage> stage;
  // NUL-terminated, and exact once the executor is dead. A live one may be rewriting them.
  char case_id[256];
  char trial[256];  // Empty before a case's first trial.
  char call[1024];  // As in Failure.call; empty until the trial's inputs are built.
};

}  // namespace torchcts
