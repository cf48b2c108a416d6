// What one operator needs beyond its schema. contracts/operators.jsonc explains each rule.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

enum class Rule {
  kCategory,
  kSumLike,
  kInputScaled,
  kNoSecondOpinion,
  kProperty,
  kFreeOutputs,
  kNoGradient,
  kExactStrides,
  kSignedZeros,
  kLooseInfinities,
  kUndefined,
  kSupport,
  kCpuOnly,
  kCpuOnlyChecks,
  kLayoutDependent,
  kHostArguments,
  kMutates,
  kIndexes,
  kFixed,
  kFill,
  kUnchecked,
  kWildTargets,
  kFiniteOnly,
  kPointwise,
  kBroadcasts,
  kOrders,
  kDivides,
  kPromotes,
  kCasts,
  kHostScalars,
  kNumberOperands,
  kUnread,
  kMaxExtent,
  kMaxValue,
  kDifferentiable,
  kCopiesStorage,
  kHuge,
  kCount,
};

// The rules that match one operator.
class Rules {
 public:
  // `family` is a name less the marks of a twin: "add" for add_ and _foreach_add.
  Rules(const std::string& family, const std::string& overload_name);

  bool Has(Rule rule) const { return rows_[static_cast<size_t>(rule)].has_value(); }
  // The words of every matching row, in the table's order.
  const std::vector<std::string>& Words(Rule rule) const;
  bool Names(Rule rule, std::string_view word) const;
  // The first word, or "".
  std::string_view Word(Rule rule) const;
  // For words of the form "key=value": the key's value, or "".
  std::string_view Value(Rule rule, std::string_view key) const;

 private:
  std::array<std::optional<std::vector<std::string>>, static_cast<size_t>(Rule::kCount)> rows_;
};

// The patterns in the table that match none of these "family" or "family.overload" names.
std::vector<std::string> UnmatchedPatterns(const std::vector<std::string>& names);

}  // namespace torchcts
