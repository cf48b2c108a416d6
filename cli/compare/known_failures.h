// The file of `--baseline`. docs/baselines.md has its format.
#pragma once

#include <absl/status/statusor.h>

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "cli/compare/signature.h"

namespace torchcts {

// Several times what a backend needs that fails every case there is.
inline constexpr uint64_t kMaxBaselineBytes = uint64_t{128} << 20;

struct KnownFailure {
  Signature signature;
  // Set by hand: any number of its trials may fail, or none.
  bool flaky = false;
  // These have their "#": the rest of its line, and the whole lines above it.
  std::string note;
  std::vector<std::string> comments;

  bool operator==(const KnownFailure&) const = default;
};

struct KnownFailures {
  // The comments above the settings, and below the last entry.
  std::vector<std::string> head;
  std::vector<std::string> tail;
  // Empty: any.
  std::string device;
  // By case id.
  std::map<std::string, KnownFailure> cases;

  bool operator==(const KnownFailures&) const = default;
};

// InvalidArgument lists the problems, each as "NAME:LINE: ...".
absl::StatusOr<KnownFailures> ParseKnownFailures(std::string_view text, std::string_view name);
absl::StatusOr<KnownFailures> ReadKnownFailures(const std::filesystem::path& path);

// Ids, symptoms and the device come from a result, which may hold anything. InvalidArgument names
// one that would not be read back as it is.
absl::StatusOr<std::string> FormatKnownFailures(const KnownFailures& known);

}  // namespace torchcts
