// PyTorch's dtypes, by name.
#pragma once

#include <absl/status/statusor.h>

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

struct Dtype {
  // In the order of preference among dtypes of one size.
  enum class Kind { kFloat, kSigned, kUnsigned, kComplex, kBool, kOpaque };

  // Canonical: without "torch.", and not an alias.
  std::string_view name;
  Kind kind;
  int bytes;
  // Whether samples are recorded for it, so that it has a catalog.
  bool recorded = false;
};

// The recorded ones come first.
std::span<const Dtype> AllDtypes();

// The names of the 16 dtypes that have a catalog.
std::vector<std::string> RecordedDtypes();

// Takes "float16", "torch.float16", "half" and "torch.half" alike. Null for any other text.
const Dtype* FindDtype(std::string_view name);

// As FindDtype, with an error that suggests the nearest name.
absl::StatusOr<const Dtype*> ParseDtype(std::string_view name);

}  // namespace torchcts
