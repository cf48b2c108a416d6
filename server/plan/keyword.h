#pragma once

#include <absl/status/statusor.h>

#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

// A -k expression: words joined by `and`, `or`, `not` and parentheses, as in pytest.
class KeywordExpression {
 public:
  static constexpr int kMaxDepth = 100;
  static constexpr size_t kMaxBytes = 100'000;

  // A blank expression matches everything. Errors name the column.
  static absl::StatusOr<KeywordExpression> Parse(std::string_view text);

  bool blank() const { return root_.kind == Node::Kind::kAll && root_.children.empty(); }

  // A word is true if it is a substring of `subject`, which must be in lower case.
  bool Matches(std::string_view subject) const { return root_.Matches(subject); }

 private:
  class Parser;
  struct Node {
    enum class Kind { kAll, kAny, kNot, kWord };
    bool Matches(std::string_view subject) const;

    Kind kind = Kind::kAll;
    std::string word;
    std::vector<Node> children;
  };

  Node root_;
};

}  // namespace torchcts
