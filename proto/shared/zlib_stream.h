#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>

namespace torchcts {

std::string Deflate(std::string_view bytes);

// InvalidArgument for a stream that is damaged, or that holds more than `max_bytes`.
absl::StatusOr<std::string> Inflate(std::string_view stream, size_t max_bytes);

}  // namespace torchcts
