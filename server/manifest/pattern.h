#pragma once

#include <absl/status/statusor.h>

#include <memory>
#include <string>
#include <string_view>

namespace torchcts {

// A regex in Python's dialect. Cheap to copy, and thread-safe.
class Pattern {
 public:
  static absl::StatusOr<Pattern> Compile(std::string_view source);

  // As re.search. InvalidArgument if the search would take too long.
  absl::StatusOr<bool> Search(std::string_view text) const;

  const std::string& source() const;

 private:
  struct Compiled;
  explicit Pattern(std::shared_ptr<const Compiled> compiled) : compiled_(std::move(compiled)) {}

  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace torchcts
