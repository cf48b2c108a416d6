#pragma once

namespace torchcts {

// Those of `run` are pytest's.
inline constexpr int kExitOk = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitInterrupted = 2;
inline constexpr int kExitDeviceUnusable = 2;
inline constexpr int kExitInternal = 3;
inline constexpr int kExitRunUsage = 4;
inline constexpr int kExitNothingSelected = 5;

// Bad arguments to any other command.
inline constexpr int kExitUsage = 2;

// For a command that is carried out as a run, but is not `run`.
inline int OutsideRun(int exit_code) { return exit_code == kExitRunUsage ? kExitUsage : exit_code; }

}  // namespace torchcts
