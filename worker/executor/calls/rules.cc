#include "worker/executor/calls/rules.h"

#include <fnmatch.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

// In the order of Rule.
constexpr const char* kRuleNames[] = {"category",
                                      "sum_like",
                                      "input_scaled",
                                      "no_second_opinion",
                                      "property",
                                      "free_outputs",
                                      "no_gradient",
                                      "exact_strides",
                                      "signed_zeros",
                                      "loose_infinities",
                                      "undefined",
                                      "support",
                                      "cpu_only",
                                      "cpu_only_checks",
                                      "layout_dependent",
                                      "host_arguments",
                                      "mutates",
                                      "indexes",
                                      "fixed",
                                      "fill",
                                      "unchecked",
                                      "wild_targets",
                                      "finite_only",
                                      "pointwise",
                                      "broadcasts",
                                      "orders",
                                      "divides",
                                      "promotes",
                                      "casts",
                                      "host_scalars",
                                      "number_operands",
                                      "unread",
                                      "max_extent",
                                      "max_value",
                                      "differentiable",
                                      "copies_storage",
                                      "huge"};
static_assert(std::size(kRuleNames) == static_cast<size_t>(Rule::kCount));

struct Row {
  size_t rule;
  std::vector<std::string> patterns;
  std::vector<std::string> words;
};

// A row is "patterns" or "patterns: words".
std::vector<Row> ReadRows() {
  std::vector<Row> rows;
  for (size_t rule = 0; rule < std::size(kRuleNames); ++rule) {
    for (const Json& entry : Table("operators").at(kRuleNames[rule])) {
      const auto text = entry.get<std::string_view>();
      const size_t colon = std::min(text.find(": "), text.size());
      rows.push_back({rule, Split(text.substr(0, colon), ' '),
                      Split(text.substr(std::min(colon + 1, text.size())), ' ')});
    }
  }
  return rows;
}

const std::vector<Row>& Rows() {
  static const std::vector<Row> rows = ReadRows();
  return rows;
}

bool Matches(const std::string& pattern, const std::string& name) {
  if (pattern[0] != '*' && pattern[0] != name[0]) return false;  // Most do; fnmatch is slow.
  return fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
}

}  // namespace

Rules::Rules(const std::string& family, const std::string& overload_name) {
  const std::string full = Cat(family, '.', overload_name.empty() ? "default" : overload_name);
  for (const Row& row : Rows()) {
    const auto fits = [&](const std::string& pattern) {
      return Matches(pattern, pattern.find('.') == std::string::npos ? family : full);
    };
    if (std::ranges::none_of(row.patterns, fits)) continue;
    auto& words = rows_[row.rule];
    if (!words) words.emplace();
    words->insert(words->end(), row.words.begin(), row.words.end());
  }
}

const std::vector<std::string>& Rules::Words(Rule rule) const {
  static const std::vector<std::string> none;
  return Has(rule) ? *rows_[static_cast<size_t>(rule)] : none;
}

bool Rules::Names(Rule rule, std::string_view word) const {
  return std::ranges::count(Words(rule), word) > 0;
}

std::string_view Rules::Word(Rule rule) const {
  return Words(rule).empty() ? std::string_view() : Words(rule).front();
}

std::string_view Rules::Value(Rule rule, std::string_view key) const {
  for (const std::string_view word : Words(rule)) {
    if (word.size() > key.size() && word.starts_with(key) && word[key.size()] == '=') {
      return word.substr(key.size() + 1);
    }
  }
  return {};
}

std::vector<std::string> UnmatchedPatterns(const std::vector<std::string>& names) {
  std::vector<std::string> unmatched;
  for (const Row& row : Rows()) {
    for (const std::string& pattern : row.patterns) {
      if (std::ranges::none_of(names, [&](const auto& name) { return Matches(pattern, name); })) {
        unmatched.push_back(Cat(kRuleNames[row.rule], ": ", pattern));
      }
    }
  }
  return unmatched;
}

}  // namespace torchcts
