// The executor's side of RunSettings in case.proto, which explains each field.
#pragma once

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "worker/executor/base/dtypes.h"

namespace torchcts {

struct ToleranceOverride {
  struct Tier {
    std::optional<double> rtol;
    std::optional<double> atol;
  };
  std::string category;
  std::string dtype;
  Tier golden;
  Tier usable;
};

enum class MemoryMode { kBalanced, kConservative, kPerformance };

struct Replay {
  std::vector<std::string> packaged;
  std::vector<std::string> sent;
  std::filesystem::path folder;
  std::vector<Dtype> dtypes;
};

struct Settings {
  uint64_t seed = 67;
  int max_samples = 0;
  int max_samples_ieee754 = 0;
  std::vector<ToleranceOverride> tolerance_overrides;
  std::vector<Dtype> claimed_dtypes = TestedDtypes();
  // Unset: every one, as when the executor runs alone.
  std::optional<std::vector<std::string>> capabilities;
  double max_tensor_size_mb = 0;
  bool no_fallback = false;
  bool restart_after_oom = false;
  bool show_traceback = false;
  double max_device_memory_mb = 0;
  double max_system_memory_mb = 0;
  bool unified_memory = false;
  MemoryMode memory_mode = MemoryMode::kBalanced;
  int cleanup_threshold_pct = 80;
  std::string compile_backend;
  // By format.
  std::map<std::string, std::string> decoders;
  std::string custom_folder;
  // Each path by its name.
  std::map<std::string, std::string> custom_test_dirs;
  std::string manifest_json;
  Replay replay;

  bool Claims(Dtype dtype) const { return std::ranges::count(claimed_dtypes, dtype) > 0; }
  // Beside a case's own. Indices and masks come with every dtype, and so do a complex one's parts.
  bool Admits(Dtype dtype, Dtype tested) const {
    if (c10::isFloat8Type(dtype)) return Claims("fp8");
    return dtype == tested || dtype == Dtype::Long || dtype == Dtype::Bool ||
           dtype == c10::toRealValueType(tested) || Claims(dtype);
  }
  bool Claims(std::string_view capability) const {
    return !capabilities || std::ranges::count(*capabilities, capability) > 0;
  }
};

}  // namespace torchcts
