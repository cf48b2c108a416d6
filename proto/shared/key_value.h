#pragma once

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <map>
#include <string>
#include <vector>

#include "proto/shared/text.h"

namespace torchcts {

// The values of a repeatable flag, each KEY=VALUE. Keys come back in lower case.
inline absl::StatusOr<std::map<std::string, std::string>> ParseKeyValues(
    std::string_view flag, const std::vector<std::string>& words) {
  std::map<std::string, std::string> pairs;
  for (const std::string& word : words) {
    const std::pair<std::string, std::string> parts =
        absl::StrSplit(ValidUtf8(word), absl::MaxSplits('=', 1));
    const std::string key = absl::AsciiStrToLower(absl::StripAsciiWhitespace(parts.first));
    const std::string_view value = absl::StripAsciiWhitespace(parts.second);
    if (key.empty() || value.empty()) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " is \"", word, "\", and must be KEY=VALUE"));
    }
    if (pairs.emplace(key, value).first->second != value) {
      return absl::InvalidArgumentError(
          absl::StrCat(flag, " gives ", key, " two values; keep one"));
    }
  }
  return pairs;
}

}  // namespace torchcts
