// The syntax of scripts: a few operator calls on one line. docs/scripts.md describes it.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

struct Expression {
  // kItem is "parts[0][text]".
  enum Kind { kWhole, kReal, kText, kName, kList, kCall, kItem };

  Kind kind = kName;
  std::string text;
  std::vector<Expression> parts;
  // "label = ..." names a statement's value, or the parameter of an argument.
  std::string label;
  // "*call(...)"
  bool marked = false;

  bool operator==(const Expression&) const = default;
};

// Its statements.
using Script = std::vector<Expression>;

// Throws std::runtime_error, with the column.
Script ParseScript(std::string_view text);

// The call under test: the marked one, else the last statement. Null if that is no call.
const Expression* SubjectOf(const Script& script);

}  // namespace torchcts
