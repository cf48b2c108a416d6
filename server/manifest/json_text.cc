#include "server/manifest/json_text.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

using nlohmann::json;

// A pass that builds nothing, so that it can stop at once.
class Inspector : public json::json_sax_t {
 public:
  explicit Inspector(std::vector<std::string>& repeated_keys) : repeated_keys_(repeated_keys) {}

  const std::string& error() const { return error_; }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(number_integer_t) override { return true; }
  bool number_unsigned(number_unsigned_t) override { return true; }
  bool number_float(number_float_t, const string_t&) override { return true; }
  bool string(string_t&) override { return true; }
  bool binary(binary_t&) override { return true; }
  bool start_object(size_t) override { return Open(); }
  bool start_array(size_t) override { return Open(); }
  bool end_object() override { return Close(); }
  bool end_array() override { return Close(); }

  bool key(string_t& name) override {
    Level& level = levels_.back();
    level.child_path = KeyPath(level.path, name);
    if (!level.keys.insert(name).second) repeated_keys_.push_back(level.child_path);
    return true;
  }

  bool parse_error(size_t, const std::string&, const json::exception& error) override {
    std::string_view what = error.what();
    what.remove_prefix(what.find("] ") + 2);
    // The rest quotes the input, which may be long, or not be text.
    error_ =
        absl::StrCat("not valid JSON: ", what.substr(0, what.find("; last read")).substr(0, 300));
    return false;
  }

 private:
  struct Level {
    std::string path;
    std::string child_path;
    absl::flat_hash_set<std::string> keys;
  };

  bool Open() {
    const std::string path = levels_.empty() ? "" : levels_.back().child_path;
    if (levels_.size() == kMaxJsonDepth) {
      error_ = absl::StrCat("values are nested more than ", kMaxJsonDepth, " deep");
      return false;
    }
    levels_.push_back({.path = path, .child_path = path});
    return true;
  }

  bool Close() {
    levels_.pop_back();
    return true;
  }

  std::vector<std::string>& repeated_keys_;
  std::vector<Level> levels_;
  std::string error_;
};

}  // namespace

absl::StatusOr<json> ParseJsonText(std::string_view text, std::vector<std::string>& repeated_keys) {
  Inspector inspector(repeated_keys);
  if (!json::sax_parse(text, &inspector)) return absl::InvalidArgumentError(inspector.error());
  return json::parse(text);
}

std::string KeyPath(std::string_view parent, std::string_view key) {
  const bool plain =
      !key.empty() && key.size() < 100 &&
      std::ranges::all_of(key, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
  if (parent.empty()) return plain ? std::string(key) : Quoted(key);
  return plain ? absl::StrCat(parent, ".", key) : absl::StrCat(parent, "[", Quoted(key), "]");
}

}  // namespace torchcts
