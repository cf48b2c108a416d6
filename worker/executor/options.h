// The executor's command line, and the facts of its build.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace torchcts {

struct Options {
  bool help = false;
  bool serve = false;
  bool overloads = false;
  bool stop_at_failure = false;
  std::string device = "cpu";
  std::string backend_library;
  std::string share_dir;
  std::string corpus;
  std::string list;
  std::string cases_from;
  std::vector<std::string> cases;
  // From a worker that built this executor: digests that hold wherever the files are copied.
  std::string torch_build;
  std::string own_build;
  // From the Python host.
  std::string backend_import;
  std::string pytorch_version;
  std::string python_version;
  std::string hardware_name;
  std::string device_memory_gb = "0";
};

extern const char kUsage[];

// With every default filled in, and the share folder set. Throws on a bad flag, or if the host's
// PyTorch is not the one that the executor was compiled against.
Options ParseOptions(int argc, char** argv);

// DeviceInfo.executor_build.
std::string ExecutorBuild(const Options& options);

}  // namespace torchcts
