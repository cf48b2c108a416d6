#include "server/plan/keyword.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

// pytest's set. The rest is refused, so that "a|b" or "a,b" does not silently match nothing.
bool IsWordChar(char c) {
  return absl::ascii_isalnum(c) || !absl::ascii_isascii(c) || absl::StrContains("_:+-.[]\\/", c);
}

}  // namespace

class KeywordExpression::Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), token_(text.substr(0, 0)) { Advance(); }

  absl::StatusOr<Node> ParseAll() {
    if (token_.empty()) return Node{};
    ASSIGN_OR_RETURN(Node root, ParseChain(Node::Kind::kAny, 0));
    if (!token_.empty()) return Expected(R"("and", "or" or the end)");
    return root;
  }

 private:
  size_t position() const { return token_.data() - text_.data(); }

  // The next token is a word, or one other character, or empty at the end.
  void Advance() {
    const std::string_view rest =
        absl::StripLeadingAsciiWhitespace(text_.substr(position() + token_.size()));
    const size_t word = std::ranges::find_if_not(rest, IsWordChar) - rest.begin();
    token_ = rest.substr(0, std::max<size_t>(word, 1));
  }

  bool Accept(std::string_view token) {
    if (token_ != token) return false;
    Advance();
    return true;
  }

  absl::Status Expected(std::string_view what) const {
    return absl::InvalidArgumentError(
        absl::StrCat("-k ", Quoted(text_), ": at column ", position() + 1, ", expected ", what,
                     " but found ", token_.empty() ? "the end" : Quoted(token_)));
  }

  // A chain is one node, so that its length adds no depth.
  absl::StatusOr<Node> ParseChain(Node::Kind kind, int depth) {
    const bool any = kind == Node::Kind::kAny;
    Node chain{.kind = kind};
    do {
      ASSIGN_OR_RETURN(Node child, any ? ParseChain(Node::Kind::kAll, depth) : ParseTerm(depth));
      chain.children.push_back(std::move(child));
    } while (Accept(any ? "or" : "and"));
    if (chain.children.size() == 1) return std::move(chain.children[0]);
    return chain;
  }

  absl::StatusOr<Node> ParseTerm(int depth) {
    if (depth > kMaxDepth) {
      return absl::InvalidArgumentError(
          absl::StrCat("-k: the expression is nested more than ", kMaxDepth, " deep"));
    }
    if (Accept("not")) {
      ASSIGN_OR_RETURN(Node child, ParseTerm(depth + 1));
      Node negation{.kind = Node::Kind::kNot};
      negation.children.push_back(std::move(child));
      return negation;
    }
    if (Accept("(")) {
      ASSIGN_OR_RETURN(Node inner, ParseChain(Node::Kind::kAny, depth + 1));
      if (!Accept(")")) return Expected(R"x("and", "or" or ")")x");
      return inner;
    }
    if (token_.empty() || !IsWordChar(token_[0]) || token_ == "and" || token_ == "or") {
      return Expected(R"(a word, "not" or "(")");
    }
    Node word{.kind = Node::Kind::kWord, .word = absl::AsciiStrToLower(token_)};
    Advance();
    return word;
  }

  std::string_view text_;
  std::string_view token_;
};

absl::StatusOr<KeywordExpression> KeywordExpression::Parse(std::string_view text) {
  if (text.size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrCat("-k: the expression is longer than ", kMaxBytes,
                                                   " bytes; name the cases by id instead"));
  }
  KeywordExpression expression;
  ASSIGN_OR_RETURN(expression.root_, Parser(text).ParseAll());
  return expression;
}

bool KeywordExpression::Node::Matches(std::string_view subject) const {
  if (kind == Kind::kWord) return absl::StrContains(subject, word);
  if (kind == Kind::kNot) return !children[0].Matches(subject);
  const auto matches = [&](const Node& child) { return child.Matches(subject); };
  return kind == Kind::kAll ? std::ranges::all_of(children, matches)
                            : std::ranges::any_of(children, matches);
}

}  // namespace torchcts
