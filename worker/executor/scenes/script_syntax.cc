#include "worker/executor/scenes/script_syntax.h"

#include <algorithm>
#include <cctype>
#include <stdexcept>

namespace torchcts {
namespace {

class ScriptParser {
 public:
  explicit ScriptParser(std::string_view text) : text_(text) {}

  Script Statements() {
    Script script;
    do {
      script.push_back(Labelled(0));
    } while (Accept(';'));
    if (at_ < text_.size()) Fail("; or the end");
    return script;
  }

 private:
  static constexpr int kDeepest = 32;

  [[noreturn]] void Fail(const std::string& expected) const {
    throw std::runtime_error("expected " + expected + " at column " + std::to_string(at_ + 1) +
                             " of: " + std::string(text_));
  }

  bool Accept(char c) {
    at_ = std::min(text_.find_first_not_of(' ', at_), text_.size());
    if (at_ == text_.size() || text_[at_] != c) return false;
    ++at_;
    return true;
  }

  std::string Word() {
    const size_t start = at_;
    while (at_ < text_.size() && (std::isalnum(static_cast<unsigned char>(text_[at_])) != 0 ||
                                  std::string_view("_.:-+").find(text_[at_]) != std::string::npos))
      ++at_;
    if (at_ == start) Fail("a name or a number");
    return std::string(text_.substr(start, at_ - start));
  }

  Expression Labelled(int depth) {
    Expression first = Value(depth);
    if (first.kind != Expression::kName || !Accept('=')) return first;
    Expression value = Value(depth);
    value.label = first.text;
    return value;
  }

  std::vector<Expression> Parts(char end, int depth) {
    std::vector<Expression> parts;
    while (!Accept(end)) {
      if (!parts.empty() && !Accept(',')) Fail(std::string(", or ") + end);
      parts.push_back(end == ')' ? Labelled(depth + 1) : Value(depth + 1));
    }
    return parts;
  }

  Expression Atom(int depth) {
    if (Accept('[')) return {Expression::kList, "", Parts(']', depth)};
    if (Accept('@')) return {Expression::kText, "dimname::" + (Accept('*') ? "*" : Word())};
    if (Accept('\'')) {
      const size_t start = at_;
      at_ = std::min(text_.find('\'', start), text_.size());
      if (!Accept('\'')) Fail("a closing quote");
      return {Expression::kText, std::string(text_.substr(start, at_ - 1 - start))};
    }
    const bool marked = Accept('*');
    std::string word = Word();
    if (Accept('(')) return {Expression::kCall, std::move(word), Parts(')', depth), "", marked};
    if (marked) Fail("a call after *");
    if (word.find_first_of("0123456789-") != 0) return {Expression::kName, std::move(word)};
    char* end = nullptr;
    std::strtod(word.c_str(), &end);
    if (*end != '\0') Fail("a number");
    const bool whole = word.find_first_not_of("-0123456789") == std::string::npos;
    return {whole ? Expression::kWhole : Expression::kReal, std::move(word)};
  }

  Expression Value(int depth) {
    if (depth > kDeepest) Fail("less nesting");
    Expression value = Atom(depth);
    while (Accept('[')) {
      std::string place = Word();
      if (place.find_first_not_of("0123456789") != std::string::npos || !Accept(']'))
        Fail("a position and ]");
      value = {Expression::kItem, std::move(place), {value}};
    }
    return value;
  }

  std::string_view text_;
  size_t at_ = 0;
};

const Expression* FindMarked(const std::vector<Expression>& expressions) {
  for (const Expression& expression : expressions) {
    const Expression* found = expression.marked ? &expression : FindMarked(expression.parts);
    if (found != nullptr) return found;
  }
  return nullptr;
}

}  // namespace

Script ParseScript(std::string_view text) { return ScriptParser(text).Statements(); }

const Expression* SubjectOf(const Script& script) {
  if (const Expression* marked = FindMarked(script)) return marked;
  return script.back().kind == Expression::kCall ? &script.back() : nullptr;
}

}  // namespace torchcts
