#include "worker/executor/base/text.h"

#include <algorithm>
#include <array>
#include <charconv>

namespace torchcts {

std::string NumberText(double value) {
  std::array<char, 32> digits{};
  return {digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr};
}

std::string ListText(c10::IntArrayRef values, std::string_view separator) {
  std::string text = "[";
  for (const int64_t value : values) text += Cat(text.size() > 1 ? separator : "", value);
  return text + "]";
}

std::vector<std::string> Split(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

}  // namespace torchcts
