// The HTML report of a run. docs/html-report.md says what it shows, and what it leaves out.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <deque>
#include <map>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <vector>

#include "server/report/history.h"
#include "server/report/scorecard.h"

namespace torchcts {

class RunPage {
 public:
  // Each case that the scorecard gets. However long its texts, little of them is kept.
  void Add(const CaseRecord& record);

  // `metadata` is a result file's. `home` links to the lab that serves the page, if one does.
  std::string Render(const nlohmann::json& metadata, const Scorecard& card,
                     const Baseline& baseline, std::string_view home = "") &&;

 private:
  struct Row {
    std::string id;
    // Places in words_.
    int state, op, dtype, suite, execution, reason;
    int64_t trials;
    std::optional<double> ulps;
    // As JSON, or empty: a line for lists, and all that is shown of a failure.
    std::string note, detail;

    int cause = -1;
    // How many of its cause, or else of its reason, come before it.
    int place = 0;
  };

  int Word(std::string_view text);
  Row& Find(const std::string& id);
  nlohmann::json PlaceInCauses(const Scorecard& card);
  nlohmann::json Models(const Scorecard& card);
  // Appends blocks of one field until `budget` bytes are spent. Returns each row's block, or -1.
  std::vector<int> Pack(std::string_view name, std::string Row::* field, size_t budget,
                        std::string& blocks) const;
  std::string Columns(const nlohmann::json& metadata, const Scorecard& card,
                      const Baseline& baseline, const std::vector<int>& detail_blocks);

  std::deque<Row> rows_;
  std::vector<std::string> words_;
  absl::flat_hash_map<std::string, int> word_places_;
  // By kind, so that a flood of refusals leaves room for the bugs.
  std::map<Cause::Kind, size_t> detail_bytes_;
  int64_t partial_cases_ = 0;
};

}  // namespace torchcts
