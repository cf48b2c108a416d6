// What a backend claims, and the checking of its JSON form. docs/manifest.md describes each key.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "server/manifest/pattern.h"
#include "torchcts/v1/case.pb.h"

namespace torchcts {

inline constexpr int kMaxLevel = 8;
inline constexpr size_t kMaxManifestBytes = size_t{1} << 20;

// A claim on a dtype or a capability.
struct Claim {
  bool claimed = false;
  // If there are any, the claim holds only for operators that one of them matches.
  std::vector<Pattern> patterns;
};
using Claims = std::map<std::string, Claim, std::less<>>;

struct Manifest {
  struct Hardware {
    // "discrete", "unified", or empty.
    std::string memory_model;
    // One number a device. Empty for "auto".
    std::vector<double> device_memory_gb;
    std::optional<double> system_memory_gb;
    bool oom_recoverable = true;
  };
  struct ResourceLimits {
    std::optional<double> max_device_memory_mb;
    std::optional<double> max_system_memory_mb;
    std::optional<double> max_tensor_size_mb;
    int cleanup_threshold_pct = 80;
  };

  std::string device_name = "auto";
  // Empty: none.
  std::string backend_import;
  // Only those that the manifest names; CapabilityClaim() knows the defaults of the rest.
  Claims capabilities;
  // By canonical name: "float16".
  Claims supported_dtypes;
  int semantic_level = 3;
  int device_count = 1;
  uint64_t ieee754_seed = 67;
  // 0: every sample.
  int max_samples = 10;
  int max_samples_ieee754 = 3;
  std::vector<std::string> skip_ops;
  // As written: relative ones start from the manifest's folder.
  std::vector<std::string> custom_test_dirs;
  bool show_traceback = false;
  Hardware hardware;
  ResourceLimits resource_limits;
  std::vector<v1::ToleranceOverride> tolerance_overrides;
  std::map<std::string, bool> supported_container_formats;
  std::map<std::string, std::string> custom_container_decoders;
};

// What the manifest says of a capability, or its default, which can depend on the case's suite.
const Claim& CapabilityClaim(const Manifest& manifest, std::string_view capability,
                             std::string_view suite = {});

struct ManifestCheck {
  // A key that has an error keeps its default.
  Manifest manifest;
  // One line each: the key, what was found, and what is allowed.
  std::vector<std::string> errors;
  std::vector<std::string> warnings;
};

// Finds every problem that the text alone can show. For skip_ops names that no operator has, see
// OperatorWarnings() in server/plan/operator_names.h.
ManifestCheck CheckManifest(std::string_view json);

// The manifest, or InvalidArgument with every error, one a line.
absl::StatusOr<Manifest> ParseManifest(std::string_view json);

}  // namespace torchcts
