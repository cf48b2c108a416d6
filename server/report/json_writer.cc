#include "server/report/json_writer.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <nlohmann/json.hpp>
#include <vector>

#include "proto/shared/status.h"

namespace torchcts {
namespace {

bool NeedsEscape(char c) { return c == '"' || c == '\\' || static_cast<unsigned char>(c) < 0x20; }

void AppendQuoted(std::string_view text, std::string& out) {
  out += '"';
  while (true) {
    const size_t clean = std::find_if(text.begin(), text.end(), NeedsEscape) - text.begin();
    out += text.substr(0, clean);
    if (clean == text.size()) break;
    const char c = text[clean];
    if (c == '\n') {
      out += "\\n";
    } else if (c == '"' || c == '\\') {
      out += {'\\', c};
    } else {
      absl::StrAppendFormat(&out, "\\u%04x", c);
    }
    text.remove_prefix(clean + 1);
  }
  out += '"';
}

int64_t QuotedSize(std::string_view text) {
  std::string quoted;
  AppendQuoted(text, quoted);
  return std::ssize(quoted);
}

class PlainWriter final : public JsonSink {
 public:
  explicit PlainWriter(std::ostream& out) : out_(out) {}
  ~PlainWriter() override { out_ << buffer_ << '\n'; }

  void Open(char bracket) override {
    Separate();
    buffer_ += bracket;
    needs_comma_ = false;
  }
  void Close(char bracket) override {
    buffer_ += bracket;
    needs_comma_ = true;
  }
  JsonSink& Key(std::string_view key) override {
    String(key);
    buffer_ += ':';
    needs_comma_ = false;
    return *this;
  }
  void String(std::string_view text) override {
    Separate();
    AppendQuoted(text, buffer_);
  }
  void Literal(std::string_view text) override {
    Separate();
    buffer_ += text;
  }

 private:
  void Separate() {
    constexpr size_t kChunkBytes = 1 << 16;
    if (buffer_.size() >= kChunkBytes) {
      out_ << buffer_;
      buffer_.clear();
    }
    if (needs_comma_) buffer_ += ',';
    needs_comma_ = true;
  }

  std::ostream& out_;
  std::string buffer_;
  bool needs_comma_ = false;
};

// Counts the texts that come more than once. One that comes once costs only its hash.
class Repeats {
 public:
  void Add(std::string_view text) {
    if (auto known = counts_.find(text); known != counts_.end()) {
      ++known->second;
    } else if (!seen_.insert(absl::HashOf(text)).second && kept_bytes_ < kMaxKeptBytes) {
      counts_.emplace(text, 2);
      kept_bytes_ += text.size();
    }
  }

  // The commonest first, so that they get the shortest codes.
  std::vector<std::pair<std::string_view, int64_t>> Ranked() const {
    std::vector<std::pair<std::string_view, int64_t>> ranked(counts_.begin(), counts_.end());
    std::sort(ranked.begin(), ranked.end(), [](const auto& a, const auto& b) {
      return std::tie(b.second, a.first) < std::tie(a.second, b.first);
    });
    return ranked;
  }

 private:
  // Each failure's message is in its record twice, so there may be no end of them.
  static constexpr size_t kMaxKeptBytes = size_t{64} << 20;

  size_t kept_bytes_ = 0;
  absl::flat_hash_set<size_t> seen_;
  absl::flat_hash_map<std::string, int64_t> counts_;
};

struct Census final : JsonSink {
  void Open(char) override {}
  void Close(char) override {}
  void Literal(std::string_view) override {}
  JsonSink& Key(std::string_view key) override {
    keys.Add(key);
    return *this;
  }
  void String(std::string_view text) override { strings.Add(text); }

  Repeats keys;
  Repeats strings;
};

// The texts that are shorter by reference. It points into its Repeats.
struct Table {
  // `code` gives the reference to an entry, and `quotes` the bytes that go around one.
  Table(const Repeats& repeats, std::string (*code)(size_t), int64_t quotes) {
    for (const auto& [text, count] : repeats.Ranked()) {
      std::string reference = code(entries.size());
      const int64_t size = QuotedSize(text);
      const int64_t gain = count * (size - std::ssize(reference) - quotes) - (size + 1);
      if (gain <= 0) continue;
      saved_bytes += gain;
      entries.push_back(text);
      references.emplace(text, std::move(reference));
    }
  }

  std::vector<std::string_view> entries;
  absl::flat_hash_map<std::string_view, std::string> references;
  int64_t saved_bytes = 0;
};

class CompactWriter final : public JsonSink {
 public:
  CompactWriter(const Table& keys, const Table& strings, PlainWriter& out)
      : keys_(keys), strings_(strings), out_(out) {
    for (const auto& [key, code] : keys.references) codes_.insert(code);
  }

  void Open(char bracket) override { out_.Open(bracket); }
  void Close(char bracket) override { out_.Close(bracket); }
  void Literal(std::string_view text) override { out_.Literal(text); }
  JsonSink& Key(std::string_view key) override {
    if (auto entry = keys_.references.find(key); entry != keys_.references.end()) {
      out_.Key(entry->second);
    } else if (key == "$" || key.starts_with('~') || codes_.contains(key)) {
      out_.Key(absl::StrCat("~", key));
    } else {
      out_.Key(key);
    }
    return *this;
  }
  void String(std::string_view text) override {
    auto entry = strings_.references.find(text);
    entry == strings_.references.end() ? out_.String(text) : out_.Literal(entry->second);
  }

 private:
  const Table& keys_;
  const Table& strings_;
  PlainWriter& out_;
  absl::flat_hash_set<std::string_view> codes_;
};

std::string StringReference(size_t index) { return absl::StrCat("{\"$\":", index, "}"); }

constexpr int64_t kEnvelopeBytes =
    kCompactFormat.size() +
    sizeof(R"({"format":"","format_version":1,"key_table":[],"string_table":[],"payload":})");

}  // namespace

void JsonSink::Integer(int64_t value) { Literal(absl::AlphaNum(value).Piece()); }

void JsonSink::Real(double value) {
  if (std::isnan(value)) return String("NaN");
  if (std::isinf(value)) return String(value > 0 ? "Infinity" : "-Infinity");
  char digits[32];
  std::string text(digits, std::to_chars(std::begin(digits), std::end(digits), value).ptr);
  if (text.find_first_of(".e") == std::string::npos) text += ".0";
  Literal(text);
}

void JsonSink::Tree(const nlohmann::json& tree) {
  if (tree.is_object()) {
    Open('{');
    for (const auto& [key, value] : tree.items()) Key(key).Tree(value);
    Close('}');
  } else if (tree.is_array()) {
    Open('[');
    for (const nlohmann::json& value : tree) Tree(value);
    Close(']');
  } else if (tree.is_string()) {
    String(tree.get_ref<const std::string&>());
  } else if (tree.is_number_float()) {
    Real(tree.get<double>());
  } else {
    Literal(tree.dump());
  }
}

std::string KeyCode(size_t index) {
  constexpr std::string_view kDigits =
      "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
  const std::string high = index < kDigits.size() ? "" : KeyCode(index / kDigits.size());
  return high + kDigits[index % kDigits.size()];
}

absl::Status WriteJson(JsonSource source, JsonForm form, std::ostream& out) {
  PlainWriter plain(out);
  if (form == JsonForm::kPlain) return source(plain);

  Census census;
  RETURN_IF_ERROR(source(census));
  const Table keys(census.keys, KeyCode, /*quotes=*/2);
  const Table strings(census.strings, StringReference, /*quotes=*/0);
  if (form == JsonForm::kSmaller && keys.saved_bytes + strings.saved_bytes <= kEnvelopeBytes) {
    return source(plain);
  }

  // The tables go first, so that a reader needs one pass.
  plain.Open('{');
  plain.Key("format").String(kCompactFormat);
  plain.Key("format_version").Integer(1);
  plain.Key("key_table").Strings(keys.entries);
  plain.Key("string_table").Strings(strings.entries);
  plain.Key("payload");
  CompactWriter compact(keys, strings, plain);
  RETURN_IF_ERROR(source(compact));
  plain.Close('}');
  return absl::OkStatus();
}

}  // namespace torchcts
