// Text that came from a backend, a file or a user.
#pragma once

#include <string>
#include <string_view>

namespace torchcts {

// Replaces each byte that is not part of valid UTF-8 with U+FFFD. Protobuf and nlohmann_json
// refuse anything less.
std::string ValidUtf8(std::string_view text);

// Valid UTF-8 that cannot move the cursor, recolour or reorder a terminal's text: control
// characters, but for newline and tab, are written out as "\x1b" or "\u202e".
std::string TerminalSafe(std::string_view text);

// Valid UTF-8 of at most `max_bytes` from the start or the end of `text`, with "..." at a cut.
std::string TextHead(std::string_view text, size_t max_bytes);
std::string TextTail(std::string_view text, size_t max_bytes);

// Whether it ends in ".whl", and is safe as a file's name and as a program's argument.
bool IsWheelName(std::string_view name);

// Whether it names something inside whatever folder it is joined to.
bool IsInnerPath(std::string_view path);

}  // namespace torchcts
