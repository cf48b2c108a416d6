// A call as Python, for a function that has a `device`, and a `generator` if the operator takes
// one.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/calls/call.h"

namespace torchcts {

class PythonCall {
 public:
  // With `name_bases`, the tensors that the operands are views of have names too.
  PythonCall(const Call& call, bool name_bases);
  // As one expression.
  static std::string Inline(const Call& call);

  // Statements that make the operands.
  const std::vector<std::string>& setup() const { return setup_; }
  const std::string& text() const { return text_; }
  const std::string& NameOf(int operand) const { return names_[operand]; }
  // Empty if it has none.
  const std::string& BaseOf(int operand) const { return bases_[operand]; }
  // The operands have the call's own values.
  bool is_exact() const { return exact_; }

 private:
  explicit PythonCall(const Call& call)
      : call_(call), names_(call.operands.size()), bases_(call.operands.size()) {}

  // With a `base_name`, it also adds the statement that makes the base.
  std::string OperandText(int operand, const std::string& base_name);
  std::string ArgumentText(int param) const;
  std::string CallText() const;

  const Call& call_;
  std::vector<std::string> names_;
  std::vector<std::string> bases_;
  // By parameter: a list that has a name of its own.
  std::vector<std::string> lists_{call_.args.size()};
  std::vector<std::string> setup_;
  std::string text_;
  bool exact_ = true;
};

}  // namespace torchcts
