#pragma once

#include <absl/strings/str_format.h>

#include <random>
#include <string>

namespace torchcts {

// 16 hexadecimal digits.
inline std::string RandomId() {
  std::random_device source;
  return absl::StrFormat("%08x%08x", source(), source());
}

}  // namespace torchcts
