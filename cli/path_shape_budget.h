// Whether the corpus has the rows that it should, and no more.
#pragma once

#include <string>
#include <vector>

#include "worker/executor/shapes/corpus.h"

namespace torchcts {

struct BudgetLine {
  // A family, or "all".
  std::string name;
  shapes::Budget budget;
  int default_rows = 0;
  int heavy_rows = 0;
  int total_rows = 0;
};

// A line for each family, and last one for the whole corpus.
std::vector<BudgetLine> CountRows(const shapes::Corpus& corpus);

// Each gives a sentence for every number that is wrong.
shapes::Words OverMaximums(const std::vector<BudgetLine>& lines);
shapes::Words OverShares(const shapes::Index& index, const BudgetLine& all);
shapes::Words UnderTargets(const std::vector<BudgetLine>& lines);
// Of the budget itself: targets that do not add up, or lie above their maximums.
shapes::Words Contradictions(const std::vector<BudgetLine>& lines);

}  // namespace torchcts
