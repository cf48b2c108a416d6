#include "server/manifest/pattern.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <boost/iterator/iterator_adaptor.hpp>
#include <boost/regex.hpp>

#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

// Room to list every operator by name.
constexpr size_t kMaxPatternBytes = 100'000;

// Boost's own bound grows with the square of the regex's length, so a long one has none in effect.
constexpr int kMaxSteps = 4'000'000;

// Throws once the text has been looked at too often.
class MeteredText : public boost::iterator_adaptor<MeteredText, const char*> {
 public:
  MeteredText() = default;
  MeteredText(const char* place, int& steps) : iterator_adaptor_(place), steps_(&steps) {}

 private:
  friend class boost::iterator_core_access;

  void Step() const {
    if (steps_ != nullptr && ++*steps_ > kMaxSteps) throw std::runtime_error("too many steps");
  }
  const char& dereference() const {
    Step();
    return *base();
  }
  bool equal(const MeteredText& other) const {
    Step();
    return base() == other.base();
  }

  int* steps_ = nullptr;
};

// Rewrites Python's dialect as Boost's, which is Perl's. What only Perl has is refused, since
// some of it is plain text or an error to Python.
class Translator {
 public:
  explicit Translator(std::string_view source) : rest_(source) {}

  absl::StatusOr<std::string> Translate() && {
    while (!rest_.empty()) {
      if (Eat("\\")) {
        RETURN_IF_ERROR(Escape());
      } else if (in_set_) {
        in_set_ = rest_[0] != ']';
        if (rest_[0] == '[') out_ += '\\';  // Python has no [:alpha:].
        Copy(1);
      } else if (Eat("(?#")) {
        Until(')');
        out_ += "(?#)";
      } else if (Eat("(?")) {
        RETURN_IF_ERROR(Extension());
      } else if (rest_.starts_with("(*")) {
        return absl::InvalidArgumentError("there is nothing for * to repeat");
      } else if (rest_.starts_with("[")) {
        in_set_ = true;
        Copy(rest_.starts_with("[^") ? 2 : 1);
        if (Eat("]")) out_ += "\\]";
      } else if (Eat("{,")) {
        const size_t end = rest_.find_first_not_of("0123456789");
        out_ += end != std::string_view::npos && rest_[end] == '}' ? "{0," : "\\{,";
      } else {
        Copy(1);
      }
    }
    return std::move(out_);
  }

 private:
  bool Eat(std::string_view text) { return absl::ConsumePrefix(&rest_, text); }

  std::string_view Take(size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  void Copy(size_t count) { out_ += Take(count); }

  // Takes the text before `end`, and drops `end`.
  std::string_view Until(char end) {
    const std::string_view taken = Take(rest_.find(end));
    Take(1);
    return taken;
  }

  absl::Status Escape() {
    if (rest_.empty()) return absl::InvalidArgumentError("it ends in a backslash");
    const char c = Take(1)[0];
    if (c == 'Z') {
      out_ += "\\z";
    } else if (c == 'v') {
      out_ += "\\x0b";
    } else if (c == 'u' || c == 'U') {
      absl::StrAppend(&out_, "\\x{", Take(c == 'u' ? 4 : 8), "}");
    } else if (absl::StrContains("<>`'", c)) {
      out_ += c;  // Escaped, these are anchors to Boost.
    } else if (absl::ascii_isalpha(c) && !absl::StrContains("AbBdDsSwWafnrtx", c)) {
      return absl::InvalidArgumentError(absl::StrCat("unknown escape \\", std::string(1, c)));
    } else {
      out_ += {'\\', c};
    }
    return absl::OkStatus();
  }

  // What follows "(?".
  absl::Status Extension() {
    if (Eat("P<")) {
      out_ += "(?<";
      return absl::OkStatus();
    }
    if (Eat("P=")) {
      absl::StrAppend(&out_, "\\k<", Until(')'), ">");
      return absl::OkStatus();
    }
    if (Eat("(")) {
      const std::string_view group = Until(')');
      const bool numbered = !group.empty() && absl::ascii_isdigit(group[0]);
      absl::StrAppend(&out_, "(?(", numbered ? "" : "<", group, numbered ? "" : ">", ")");
      return absl::OkStatus();
    }
    for (const std::string_view kind : {"=", "!", "<=", "<!", ">"}) {
      if (Eat(kind)) {
        absl::StrAppend(&out_, "(?", kind);
        return absl::OkStatus();
      }
    }
    // Operator names are ASCII, so the flags a and u change nothing.
    const std::string flags =
        absl::StrReplaceAll(Take(rest_.find_first_not_of("aimsux-")), {{"a", ""}, {"u", ""}});
    if (Eat(":")) {
      absl::StrAppend(&out_, "(?", flags, ":");
    } else if (Eat(")")) {
      absl::StrAppend(&out_, "(?", flags.empty() ? "#" : flags, ")");
    } else {
      return absl::InvalidArgumentError("unknown group type after (?");
    }
    return absl::OkStatus();
  }

  std::string_view rest_;
  std::string out_;
  bool in_set_ = false;
};

}  // namespace

struct Pattern::Compiled {
  std::string source;
  boost::regex regex;
};

absl::StatusOr<Pattern> Pattern::Compile(std::string_view source) {
  const auto invalid = [&](std::string_view why) {
    return absl::InvalidArgumentError(absl::StrCat(Quoted(source), " is not a valid regex: ", why));
  };
  if (source.size() > kMaxPatternBytes) {
    return invalid(absl::StrCat("it is longer than ", kMaxPatternBytes, " bytes"));
  }
  const absl::StatusOr<std::string> translated = Translator(source).Translate();
  if (!translated.ok()) return invalid(translated.status().message());
  auto compiled = std::make_shared<Compiled>();
  compiled->source = source;
  try {
    compiled->regex.assign(*translated,
                           boost::regex::perl | boost::regex::no_mod_m | boost::regex::no_mod_s);
  } catch (const std::runtime_error& error) {
    // Boost goes on to quote the translated text, which the user did not write.
    const std::string_view why = error.what();
    return invalid(why.substr(0, why.find("  The error occurred")));
  }
  Pattern pattern(std::move(compiled));
  // Most runaway regexes show it on any long name, so the user hears before a run starts.
  RETURN_IF_ERROR(pattern.Search("_scaled_dot_product_efficient_attention_backward").status());
  return pattern;
}

absl::StatusOr<bool> Pattern::Search(std::string_view text) const {
  try {
    int steps = 0;
    return boost::regex_search(MeteredText(std::to_address(text.begin()), steps),
                               MeteredText(std::to_address(text.end()), steps), compiled_->regex);
  } catch (const std::runtime_error&) {
    return absl::InvalidArgumentError(
        absl::StrCat("the regex ", Quoted(source()), " is too costly to match against ",
                     Quoted(text), "; avoid a repeat inside a repeat, such as (a+)*"));
  }
}

const std::string& Pattern::source() const { return compiled_->source; }

}  // namespace torchcts
