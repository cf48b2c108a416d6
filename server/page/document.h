// One HTML file that holds its own styles, scripts and data, and may load nothing else.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace torchcts {

// JSON as an element for assets/blocks.js to read. It is deflated and in base 64, so no text in it
// can be taken for markup. `name` must be our own.
std::string DataBlock(std::string_view name, std::string_view json);

struct Document {
  // Names in assets/, beside those that every page has. The scripts share one scope.
  std::span<const std::string_view> styles;
  std::span<const std::string_view> scripts;
  std::string_view blocks;
  // It may fetch from the server that it came from.
  bool live = false;
};

std::string RenderDocument(const Document& document);

}  // namespace torchcts
