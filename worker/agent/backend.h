// What a worker's operator named, and the commands that follow from it.
#pragma once

#include <cstdint>
#include <string>

#include "proto/shared/process.h"
#include "torchcts/v1/case.pb.h"
#include "worker/toolchain/executor_cache.h"

namespace torchcts {

struct Backend {
  // "auto", "cuda" or "sim:1".
  std::string device;
  // Each may be empty.
  std::string python;
  std::string import;
  std::string library;
  // A folder that must hold `import`, and goes first on Python's path.
  std::string site;
  // Even where the native host would do, since another run's backend will need the interpreter.
  bool in_python = false;
};

// Whether the executor must run inside an interpreter, which takes seconds to start.
bool NeedsPythonHost(const Backend& backend);

std::string Interpreter(const Backend& backend);

// `library` is for the Python host alone.
ProcessOptions ExecutorCommand(const Backend& backend, const ExecutorLibrary& library = {});

ProcessOptions RecorderCommand(const Backend& backend, const std::string& corpus_dir,
                               const std::string& dtype, bool force);

// The prefix of the artifacts' names, as TorchCTS forms it.
std::string HardwareKey(const v1::DeviceInfo& device, const std::string& host_name,
                        uint64_t system_memory_bytes);

}  // namespace torchcts
