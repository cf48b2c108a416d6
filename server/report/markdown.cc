#include "server/report/markdown.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

// More backticks than `text` has in a row, so that it cannot close its own fence.
std::string Fence(std::string_view text, size_t least) {
  size_t run = 0;
  for (const char c : text) {
    run = c == '`' ? run + 1 : 0;
    least = std::max(least, run + 1);
  }
  return std::string(least, '`');
}

void AppendRow(std::string& out, const MarkdownRow& cells) {
  absl::StrAppend(&out, "| ", absl::StrJoin(cells, " | "), " |\n");
}

}  // namespace

std::string MarkdownCode(std::string_view text) {
  if (text.empty()) return "";
  // Renderers differ on whether "\\|" ends a cell, so a backslash is kept away from the pipe.
  const std::string line =
      absl::StrReplaceAll(TerminalSafe(text), {{"\n", " "}, {"\\|", "\\ \\|"}, {"|", "\\|"}});
  const std::string fence = Fence(line, 1);
  const std::string_view gap = fence.size() > 1 || line.ends_with('\\') ? " " : "";
  return absl::StrCat(fence, gap, line, gap, fence);
}

std::string MarkdownBlock(std::string_view text) {
  const std::string fence = Fence(text, 3);
  return absl::StrCat(fence, "text\n", TerminalSafe(text), text.ends_with('\n') ? "" : "\n", fence,
                      "\n\n");
}

std::string MarkdownTable(const MarkdownRow& header, std::span<const MarkdownRow> rows) {
  if (rows.empty()) return "None.\n\n";
  std::string out;
  AppendRow(out, header);
  AppendRow(out, MarkdownRow(header.size(), "---"));
  for (const MarkdownRow& row : rows) AppendRow(out, row);
  return out + "\n";
}

}  // namespace torchcts
