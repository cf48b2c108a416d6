#include "cli/path_shape_budget.h"

#include <absl/strings/str_cat.h>

#include "server/plan/path_shape_filter.h"

namespace torchcts {

using shapes::Words;

std::vector<BudgetLine> CountRows(const shapes::Corpus& corpus) {
  std::vector<BudgetLine> lines;
  lines.reserve(corpus.index.families.size() + 1);
  for (const shapes::Family& family : corpus.index.families)
    lines.push_back({family.name, family.budget});
  lines.push_back({"all", corpus.index.budget});
  for (const shapes::Row& row : corpus.rows) {
    for (BudgetLine& line : lines) {
      if (line.name != row.family && &line != &lines.back()) continue;
      line.default_rows += Contains(DefaultTiers(), row.tier);
      line.heavy_rows += row.tier == "heavy";
      ++line.total_rows;
    }
  }
  return lines;
}

Words OverMaximums(const std::vector<BudgetLine>& lines) {
  Words found;
  for (const BudgetLine& line : lines) {
    const auto check = [&](std::string_view what, int rows, int most) {
      if (rows <= most) return;
      found.push_back(absl::StrCat(line.name, ": ", rows, what, ", over the maximum of ", most,
                                   "; drop ", rows - most));
    };
    check(" default rows", line.default_rows, line.budget.default_max);
    check(" rows", line.total_rows, line.budget.total_max);
  }
  return found;
}

Words OverShares(const shapes::Index& index, const BudgetLine& all) {
  Words found;
  const auto check = [&](std::string_view what, int rows, int percent) {
    const int64_t most = int64_t{index.baseline} * percent / 100;
    if (rows <= most) return;
    found.push_back(absl::StrCat(all.name, ": ", rows, what, ", over ", percent,
                                 "% of the baseline of ", index.baseline, "; drop ", rows - most));
  };
  check(" default rows", all.default_rows, index.default_percent);
  check(" rows", all.total_rows, index.total_percent);
  return found;
}

Words UnderTargets(const std::vector<BudgetLine>& lines) {
  Words found;
  for (const BudgetLine& line : lines) {
    const auto check = [&](std::string_view what, int rows, int target) {
      if (rows >= target) return;
      found.push_back(absl::StrCat(line.name, ": ", rows, what, ", under the target of ", target,
                                   "; add ", target - rows));
    };
    check(" default rows", line.default_rows, line.budget.default_target);
    check(" heavy rows", line.heavy_rows, line.budget.heavy_target);
  }
  return found;
}

Words Contradictions(const std::vector<BudgetLine>& lines) {
  Words found;
  int64_t default_sum = 0;
  int64_t heavy_sum = 0;
  for (const BudgetLine& line : lines) {
    const shapes::Budget& budget = line.budget;
    if (budget.default_target > budget.default_max ||
        budget.default_target + budget.heavy_target > budget.total_max) {
      found.push_back(absl::StrCat("corpus.jsonc: the targets of ", line.name,
                                   " lie above its maximums; lower them"));
    }
    if (&line != &lines.back()) {
      default_sum += budget.default_target;
      heavy_sum += budget.heavy_target;
    } else if (default_sum != budget.default_target || heavy_sum != budget.heavy_target) {
      found.push_back(absl::StrCat("corpus.jsonc: the families' targets add up to ", default_sum,
                                   " default and ", heavy_sum,
                                   " heavy rows; make the budget's so"));
    }
  }
  return found;
}

}  // namespace torchcts
