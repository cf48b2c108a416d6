#include "worker/agent/backend.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <cstdlib>
#include <filesystem>

#include "proto/shared/paths.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<const char*, const char*> kUnlessSet[] = {
    // Tensors are small, and workers are the way to use more cores.
    {"OMP_NUM_THREADS", "1"},
    {"MKL_NUM_THREADS", "1"},
    // oneDNN's kernels for AMX and float16 give some Xeons another reference than other processors.
    {"ONEDNN_MAX_CPU_ISA", "AVX512_CORE_BF16"},
    // Without it, PyTorch refuses matrix products on CUDA in deterministic mode.
    {"CUBLAS_WORKSPACE_CONFIG", ":4096:8"}};

ProcessOptions ChildOptions() {
  ProcessOptions options = {.expendable = true};
  options.environment["PYTHONSAFEPATH"] = std::nullopt;  // Our scripts import their neighbours.
  for (const auto& [name, value] : kUnlessSet) {
    if (std::getenv(name) == nullptr) options.environment[name] = value;
  }
  return options;
}

std::string WordOf(std::string_view name) {
  std::string word;
  for (char c : name) {
    if (c == ' ') c = '_';
    if (c == '_' || absl::ascii_isalnum(c)) word += c;
  }
  return word;
}

}  // namespace

std::string Interpreter(const Backend& backend) {
  return backend.python.empty() ? DefaultPython().string() : backend.python;
}

bool NeedsPythonHost(const Backend& backend) {
  const std::optional<fs::path> built_in = BuiltInPython();
  if (backend.in_python || !backend.import.empty() || !built_in) return true;
  const fs::path python = Interpreter(backend);
  // A virtual environment's interpreter is a link to its base's, so the folders must match too.
  std::error_code error;
  return !fs::equivalent(python, *built_in, error) ||
         !fs::equivalent(python.parent_path(), built_in->parent_path(), error);
}

ProcessOptions ExecutorCommand(const Backend& backend, const ExecutorLibrary& library) {
  ProcessOptions options = ChildOptions();
  std::vector<std::string>& command = options.command;
  if (NeedsPythonHost(backend)) {
    // Or a crash would take the last lines that Python printed with it.
    options.environment["PYTHONUNBUFFERED"] = "1";
    command = {Interpreter(backend), ShareDir() / "worker" / "host.py", "--library", library.path};
    if (!backend.import.empty())
      command.insert(command.end(), {"--backend-import", backend.import});
    if (!backend.site.empty()) command.insert(command.end(), {"--site", backend.site});
    command.emplace_back("--");
  } else {
    command = {BinDir() / "torchcts-executor"};
  }
  command.insert(command.end(), {"--serve", "--share-dir", ShareDir(), "--device", backend.device});
  if (!library.own_build.empty()) {
    command.insert(command.end(),
                   {"--torch-build", library.torch_build, "--own-build", library.own_build});
  }
  if (!backend.library.empty()) {
    command.insert(command.end(), {"--backend-library", backend.library});
  }
  return options;
}

ProcessOptions RecorderCommand(const Backend& backend, const std::string& corpus_dir,
                               const std::string& dtype, bool force) {
  ProcessOptions options = ChildOptions();
  options.environment["PYTHONHASHSEED"] = "0";
  options.command = {Interpreter(backend), ShareDir() / "worker" / "record.py", "--out",
                     corpus_dir};
  if (force) options.command.emplace_back("--force");
  options.command.push_back(dtype);
  return options;
}

std::string HardwareKey(const v1::DeviceInfo& device, const std::string& host_name,
                        uint64_t system_memory_bytes) {
  constexpr double kBytesPerGb = 1 << 30;
  const bool is_cuda = device.device_name() == "cuda";
  const bool by_hardware =
      (is_cuda || device.device_name() == "mps") && !device.hardware_name().empty();
  const double gb = by_hardware && is_cuda ? device.device_memory_gb()
                                           : static_cast<double>(system_memory_bytes) / kBytesPerGb;
  const std::string name =
      by_hardware ? device.hardware_name() : absl::StrCat(device.device_name(), "_", host_name);
  // Rounded down, so that our files have the names that TorchCTS gives on the same machine.
  return absl::StrCat(WordOf(name), "_", static_cast<int64_t>(gb), "gb");
}

}  // namespace torchcts
