// What `torchcts triage` makes of a case and its reruns. docs/triage.md has the classes.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "server/report/case_record.h"

namespace torchcts {

struct Suspect {
  // It has a failure if one is on record.
  CaseRecord record;
  // Ours. Empty if no case corresponds to the record.
  std::string case_id;
  // Empty: the whole case.
  std::string trial;
  // result, nodes_file, earlier_crash, runlog or crash_rule.
  std::string_view source;
  // Among the seed's cases.
  std::optional<size_t> place;

  std::optional<v1::CaseResult> rerun;
  // The plan's reason token, where it would not run the case; and a sentence.
  std::string reason;
  std::string why_not_rerun;
};

struct Verdict {
  // steady, flaky, order_dependent, passed, not_judged or not_rerun.
  std::string_view behaviour;
  // Empty for a case that passed.
  std::string class_name;
  // A rerun's, or else the one on record. With one, the case counts as failed.
  std::optional<v1::Failure> failure;
  std::string note;
};

Verdict Judge(const Suspect& suspect, std::string_view device_type,
              const std::set<std::string>& failed_probes);

// "ID#TRIAL", or with no trial the id.
std::string TrialName(std::string_view id, std::string_view trial);

}  // namespace torchcts
