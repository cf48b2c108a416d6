// Writes JSON as it is produced, so that no result file is ever held in memory.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstdint>
#include <nlohmann/json_fwd.hpp>
#include <ostream>
#include <string>
#include <string_view>

namespace torchcts {

// Takes a document token by token. Strings must be valid UTF-8.
class JsonSink {
 public:
  virtual ~JsonSink() = default;

  // '{' or '[', and '}' or ']'.
  virtual void Open(char bracket) = 0;
  virtual void Close(char bracket) = 0;
  virtual JsonSink& Key(std::string_view key) = 0;
  virtual void String(std::string_view text) = 0;
  // A number, true, false or null, as it is to be written.
  virtual void Literal(std::string_view text) = 0;

  void Null() { Literal("null"); }
  void Bool(bool value) { Literal(value ? "true" : "false"); }
  void Integer(int64_t value);
  // JSON has no NaN or infinity, so those become "NaN", "Infinity" and "-Infinity".
  void Real(double value);
  void StringOrNull(std::string_view text) { text.empty() ? Null() : String(text); }
  void Tree(const nlohmann::json& tree);

  template <typename Range>
  void Strings(const Range& texts) {
    Open('[');
    for (const auto& text : texts) String(text);
    Close(']');
  }
};

// Called more than once, and must give the same document each time.
using JsonSource = absl::FunctionRef<absl::Status(JsonSink&)>;

inline constexpr std::string_view kCompactFormat = "torchcts_compact_results";

enum class JsonForm { kPlain, kCompact, kSmaller };

// The compact form is TorchCTS's: repeated keys and strings go in tables.
// An error is the source's; the stream keeps its own.
absl::Status WriteJson(JsonSource source, JsonForm form, std::ostream& out);

// How a compact payload names an entry of the key table: in base 62.
std::string KeyCode(size_t index);

}  // namespace torchcts
