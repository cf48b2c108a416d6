// The pieces of Markdown that hold other people's text, which stays text in them.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

// A code span on one line, fit for a table's cell.
std::string MarkdownCode(std::string_view text);

// A fenced block, with a blank line after it.
std::string MarkdownBlock(std::string_view text);

// Its cells are Markdown already.
using MarkdownRow = std::vector<std::string>;

// A table, with a blank line after it; "None." if it has no rows.
std::string MarkdownTable(const MarkdownRow& header, std::span<const MarkdownRow> rows);

}  // namespace torchcts
