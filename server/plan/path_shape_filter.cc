#include "server/plan/path_shape_filter.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <algorithm>

namespace torchcts {
namespace {

constexpr std::string_view kKeys[] = {"family", "resource_tier", "cost_class", "dtype_group",
                                      "runner", "model_role",    "category",   "case"};
constexpr std::string_view kDefaultTiers[] = {"smoke", "standard"};
constexpr int kMaxLabels = 10'000;

bool InDefaultTier(const v1::CaseInfo& info) {
  return std::ranges::any_of(info.labels(), [](std::string_view label) {
    return absl::ConsumePrefix(&label, "resource_tier=") && Contains(kDefaultTiers, label);
  });
}

}  // namespace

Names PathShapeKeys() { return kKeys; }
Names DefaultTiers() { return kDefaultTiers; }

absl::StatusOr<PathShapeFilter> PathShapeFilter::Create(const v1::Selection& selection) {
  if (selection.path_shape_labels_size() > kMaxLabels) {
    return absl::InvalidArgumentError(absl::StrCat(
        "more than ", kMaxLabels, " path-shape selectors were given; select by family or runner"));
  }
  PathShapeFilter filter;
  filter.only_path_shapes_ = selection.only_path_shapes();
  for (const std::string& label : selection.path_shape_labels()) {
    const size_t mark = label.find('=');
    const std::string key = label.substr(0, mark);
    if (!Contains(kKeys, key)) {
      return absl::InvalidArgumentError(absl::StrCat("the path-shape label ", Quoted(label),
                                                     " has an unknown key; ",
                                                     SuggestName(key, kKeys)));
    }
    if (mark == std::string::npos || mark + 1 == label.size()) {
      return absl::InvalidArgumentError(
          absl::StrCat("the path-shape label ", Quoted(label), " must be KEY=VALUE"));
    }
    filter.wanted_[key].push_back(label);
  }
  for (auto& entry : filter.wanted_) std::ranges::sort(entry.second);
  return filter;
}

PathShapeFilter::Refusal PathShapeFilter::Check(const v1::CaseInfo& info, bool named) const {
  if (info.labels().empty()) {
    if (!only_path_shapes_) return {};
    return {"deselected_by_path_shape", "only path shapes were asked for"};
  }
  for (const auto& entry : wanted_) {
    const auto is_wanted = [&](const std::string& label) {
      return std::ranges::binary_search(entry.second, label);
    };
    if (std::ranges::none_of(info.labels(), is_wanted))
      return {"deselected_by_path_shape", "a path-shape selector does not match it"};
  }
  if (named || wanted_.contains("resource_tier") || wanted_.contains("case") || InDefaultTier(info))
    return {};
  return {"deselected_by_tier", "its tier runs only when asked for, as by --all-resource-tiers"};
}

}  // namespace torchcts
