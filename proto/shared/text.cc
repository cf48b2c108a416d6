#include "proto/shared/text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <algorithm>

#include <cstdint>

namespace torchcts {
namespace {

constexpr std::string_view kReplacement = "\xEF\xBF\xBD";
constexpr std::string_view kCut = "...";

bool IsContinuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

struct Character {
  uint32_t code = 0;
  size_t bytes = 0;  // 0: not valid.
};

Character FirstCharacter(std::string_view text) {
  const auto lead = static_cast<uint8_t>(text[0]);
  if (lead < 0x80) return {lead, 1};
  if (lead < 0xC0 || lead >= 0xF8) return {};
  const size_t bytes = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  if (text.size() < bytes) return {};
  uint32_t code = lead & (0x7F >> bytes);
  for (size_t i = 1; i < bytes; ++i) {
    if (!IsContinuation(text[i])) return {};
    code = code << 6 | (static_cast<uint8_t>(text[i]) & 0x3F);
  }
  constexpr uint32_t kSmallest[] = {0, 0, 0x80, 0x800, 0x10000};
  const bool surrogate = code >= 0xD800 && code <= 0xDFFF;
  if (code < kSmallest[bytes] || code > 0x10FFFF || surrogate) return {};
  return {code, bytes};
}

bool ControlsTerminal(uint32_t code) {
  if (code == '\n' || code == '\t') return false;
  const bool bidirectional =
      (code >= 0x202A && code <= 0x202E) || (code >= 0x2066 && code <= 0x2069);
  return code < 0x20 || (code >= 0x7F && code <= 0x9F) || bidirectional;
}

std::string Clean(std::string_view text, bool escape_controls) {
  std::string clean;
  clean.reserve(text.size());
  while (!text.empty()) {
    const auto [code, bytes] = FirstCharacter(text);
    if (bytes == 0) {
      clean += kReplacement;
    } else if (!escape_controls || !ControlsTerminal(code)) {
      clean += text.substr(0, bytes);
    } else {
      clean += code < 0x100 ? absl::StrFormat("\\x%02x", code) : absl::StrFormat("\\u%04x", code);
    }
    text.remove_prefix(std::max<size_t>(bytes, 1));
  }
  return clean;
}

}  // namespace

std::string ValidUtf8(std::string_view text) { return Clean(text, /*escape_controls=*/false); }

std::string TerminalSafe(std::string_view text) { return Clean(text, /*escape_controls=*/true); }

std::string TextHead(std::string_view text, size_t max_bytes) {
  std::string valid = ValidUtf8(text);
  if (valid.size() <= max_bytes) return valid;
  if (max_bytes < kCut.size()) return "";
  size_t end = max_bytes - kCut.size();
  while (IsContinuation(valid[end])) --end;
  return absl::StrCat(std::string_view(valid).substr(0, end), kCut);
}

std::string TextTail(std::string_view text, size_t max_bytes) {
  std::string valid = ValidUtf8(text);
  if (valid.size() <= max_bytes) return valid;
  if (max_bytes < kCut.size()) return "";
  size_t start = valid.size() - (max_bytes - kCut.size());
  while (IsContinuation(valid[start])) ++start;
  return absl::StrCat(kCut, std::string_view(valid).substr(start));
}

bool IsInnerPath(std::string_view path) {
  const std::string parts = "/" + std::string(path) + "/";
  return parts.find("//") == std::string::npos && parts.find("/../") == std::string::npos &&
         parts.find('\0') == std::string::npos;
}

bool IsWheelName(std::string_view name) {
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_.+!-").find(c) != std::string_view::npos;
  };
  return name.ends_with(".whl") && name.size() < 256 && absl::ascii_isalnum(name[0]) &&
         std::ranges::all_of(name, is_allowed);
}

}  // namespace torchcts
