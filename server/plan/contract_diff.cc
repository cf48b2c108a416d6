#include "server/plan/contract_diff.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>

namespace torchcts {
namespace {

using Dtypes = std::vector<std::string_view>;

std::string OnlyIn(Dtypes dtypes, const Dtypes& others, std::string_view lead) {
  std::erase_if(dtypes,
                [&](std::string_view name) { return std::ranges::count(others, name) > 0; });
  return dtypes.empty() ? "" : absl::StrCat(lead, absl::StrJoin(dtypes, ", "));
}

std::string DescribeSection(std::string_view title, const Contract::Support& before,
                            const Contract::Support& after) {
  std::vector<std::string> added, removed, changed;
  for (const auto& [name, dtypes] : after) {
    const auto old = before.find(name);
    if (old == before.end()) {
      added.push_back(absl::StrCat("  + ", name, OnlyIn(dtypes, {}, ": "), "\n"));
    } else if (old->second != dtypes) {
      const std::string gains = OnlyIn(dtypes, old->second, " gains ");
      const std::string losses =
          OnlyIn(old->second, dtypes, gains.empty() ? " loses " : "; loses ");
      changed.push_back(absl::StrCat("  ~ ", name, ":", gains, losses, "\n"));
    }
  }
  for (const auto& [name, dtypes] : before) {
    if (!after.contains(name)) removed.push_back(absl::StrCat("  - ", name, "\n"));
  }
  return absl::StrFormat("%s: %d added, %d removed, %d changed\n%s%s%s", title, added.size(),
                         removed.size(), changed.size(), absl::StrJoin(added, ""),
                         absl::StrJoin(removed, ""), absl::StrJoin(changed, ""));
}

}  // namespace

std::string DescribeDifferences(const Contract& before, const Contract& after) {
  return absl::StrCat(
      "From PyTorch ", before.pytorch_version(), " to ", after.pytorch_version(), "\n",
      DescribeSection("Supported on CPU", before.SupportedKeys(), after.SupportedKeys()),
      DescribeSection("Overloads judged", before.CoveredOverloads(), after.CoveredOverloads()));
}

}  // namespace torchcts
