#pragma once

#include <c10/util/ArrayRef.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

namespace torchcts {

// The shortest text that reads back as the same double.
std::string NumberText(double value);

// "[2, 3]"
std::string ListText(c10::IntArrayRef values, std::string_view separator = ", ");

// Empty pieces are dropped.
std::vector<std::string> Split(std::string_view text, char separator);

// Strings, characters and numbers, joined.
template <class... Parts>
std::string Cat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<class Part>(const Part& part) {
    if constexpr (std::is_floating_point_v<Part>) {
      text += NumberText(part);
    } else if constexpr (std::is_integral_v<Part> && !std::is_same_v<Part, char>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

}  // namespace torchcts
