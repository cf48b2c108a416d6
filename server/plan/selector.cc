#include "server/plan/selector.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>

#include <algorithm>

#include "server/manifest/dtypes.h"
#include "server/plan/case_id.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

constexpr size_t kMaxProblems = 20;

std::vector<Target> ParseTargets(const google::protobuf::RepeatedPtrField<std::string>& texts,
                                 std::string_view flag, std::vector<std::string>& problems) {
  std::vector<Target> targets;
  absl::flat_hash_set<std::string_view> seen;
  for (const std::string& text : texts) {
    if (!seen.insert(text).second) continue;
    absl::StatusOr<Target> target = ParseTarget(text);
    if (target.ok()) {
      targets.push_back(*std::move(target));
    } else if (problems.size() < kMaxProblems) {
      problems.push_back(absl::StrCat(flag, target.status().message()));
    }
  }
  return targets;
}

bool InSuite(const v1::CaseInfo& info, std::string_view suite) {
  return suite == info.suite() || (suite == "stress" && info.suite() == "adversarial");
}

}  // namespace

void Selector::TargetSet::Add(Target target) {
  by_name_[target.name].push_back(targets_.size());
  targets_.push_back(std::move(target));
  used_.push_back(false);
}

std::vector<const Target*> Selector::TargetSet::Match(const v1::CaseInfo& info) {
  std::vector<const Target*> matches;
  if (targets_.empty()) return matches;
  const auto try_name = [&](std::string_view name) {
    const auto found = by_name_.find(name);
    if (found == by_name_.end()) return;
    for (const size_t index : found->second) {
      if (!targets_[index].Matches(info)) continue;
      used_[index] = true;
      matches.push_back(&targets_[index]);
    }
  };
  const std::string_view name = OperatorPart(info.id());
  try_name("");
  try_name(name);
  if (info.op() != name && !info.op().empty()) try_name(info.op());
  return matches;
}

std::vector<const Target*> Selector::TargetSet::Unused() const {
  std::vector<const Target*> unused;
  for (size_t i = 0; i < targets_.size(); ++i) {
    if (!used_[i]) unused.push_back(&targets_[i]);
  }
  return unused;
}

absl::StatusOr<Selector> Selector::Create(const v1::Selection& selection) {
  if (selection.targets_size() > kMaxTargets || selection.deselect_size() > kMaxTargets) {
    return absl::InvalidArgumentError(
        absl::StrCat("more than ", kMaxTargets, " ids were given; use prefixes of ids, or -k"));
  }
  Selector selector;
  std::vector<std::string> problems;
  for (Target& target : ParseTargets(selection.targets(), "", problems)) {
    selector.targets_.Add(std::move(target));
  }
  for (Target& target : ParseTargets(selection.deselect(), "--deselect ", problems)) {
    if (!target.trial.empty() && problems.size() < kMaxProblems) {
      problems.push_back(absl::StrCat("--deselect ", Quoted(target.text),
                                      ": only whole cases can be left out; drop the #TRIAL"));
    }
    selector.deselect_.Add(std::move(target));
  }
  if (auto keyword = KeywordExpression::Parse(selection.keyword()); keyword.ok()) {
    selector.keyword_ = *std::move(keyword);
  } else {
    problems.emplace_back(keyword.status().message());
  }
  if (auto filter = PathShapeFilter::Create(selection); filter.ok()) {
    selector.path_shapes_ = *std::move(filter);
  } else {
    problems.emplace_back(filter.status().message());
  }
  selector.suite_ = selection.suite();
  if (!selector.suite_.empty() && !Contains(SuiteNames(), selector.suite_)) {
    problems.push_back(absl::StrCat("--suite: unknown suite ", Quoted(selector.suite_), "; ",
                                    SuggestName(selector.suite_, SuiteNames())));
  }
  for (const std::string& name : selection.dtypes()) {
    const absl::StatusOr<const Dtype*> dtype = ParseDtype(name);
    if (!dtype.ok()) {
      problems.push_back(absl::StrCat("--dtype: ", dtype.status().message()));
      if (problems.size() > kMaxProblems) break;
    } else if (std::ranges::count(selector.dtypes_, (*dtype)->name) == 0) {
      selector.dtypes_.emplace_back((*dtype)->name);
    }
  }
  for (const std::string& path : selection.recordings())
    selector.recordings_.push_back(recording::NameOf(path));
  if (!problems.empty()) return absl::InvalidArgumentError(absl::StrJoin(problems, "\n"));
  return selector;
}

bool Selector::TargetsReach(std::string_view dtype) const {
  return targets_.all().empty() || std::ranges::any_of(targets_.all(), [&](const Target& target) {
           return target.dtype.empty() || target.dtype == "any" || target.dtype == dtype;
         });
}

// A run's catalogs have only what it wants. This is for the cases of other runs and of baselines.
bool Selector::WantsRecording(const v1::CaseInfo& info) const {
  if (info.suite() != recording::kSuite) return recordings_.empty();
  const std::string_view name = recording::NameIn(OperatorPart(info.id()));
  if (!recordings_.empty()) return std::ranges::count(recordings_, name) > 0;
  return recording::IsPackaged(name) && (info.check().starts_with(recording::kPlainCheck) ||
                                         info.check() == recording::kUnreplayedCheck);
}

Selector::Choice Selector::Choose(const v1::CaseInfo& info) {
  // Both are matched first, so that another flag cannot make a good target look like a typo.
  const std::vector<const Target*> targets = targets_.Match(info);
  const bool left_out = !deselect_.Match(info).empty();
  if (targets.empty() && !targets_.all().empty()) {
    return {"deselected_by_id", "none of the given ids names it"};
  }
  if (!WantsRecording(info)) {
    return {"deselected_by_recording",
            "--recording runs the cases of its recordings, and no other"};
  }
  if (!suite_.empty() && !InSuite(info, suite_)) {
    return {"deselected_by_suite", "--suite names another suite"};
  }
  if (!dtypes_.empty() && info.dtype() != "any" && std::ranges::count(dtypes_, info.dtype()) == 0) {
    return {"deselected_by_dtype", "--dtype names other dtypes"};
  }
  if (left_out) return {"deselected_explicitly", "--deselect names it"};
  if (!keyword_.blank()) {
    KeywordSubject(info, keyword_subject_);
    if (!keyword_.Matches(keyword_subject_))
      return {"deselected_by_keyword", "-k does not match it"};
  }
  Choice choice;
  for (const Target* target : targets) {
    choice.named |= target->exact;
    choice.trials.push_back(target->trial);
  }
  if (const auto refusal = path_shapes_.Check(info, choice.named); !refusal.reason.empty()) {
    return {refusal.reason, refusal.detail};
  }
  std::ranges::sort(choice.trials);
  choice.trials.erase(std::ranges::unique(choice.trials).begin(), choice.trials.end());
  if (Contains(choice.trials, "")) choice.trials.clear();
  return choice;
}

std::string NearestId(const Target& target, std::span<const v1::CaseInfo* const> cases) {
  const std::string_view check = target.checks.size() == 1 ? target.checks[0] : std::string_view();
  // Mends one part after another, each among the ids that start with what is mended so far.
  std::string prefix = absl::StrCat(target.suite, "/");
  for (const std::string_view part : {std::string_view(target.name), check}) {
    if (part.empty()) break;
    std::vector<std::string_view> candidates;
    absl::flat_hash_set<std::string_view> seen;
    for (const v1::CaseInfo* info : cases) {
      if (!info->id().starts_with(prefix)) continue;
      const std::string_view rest = std::string_view(info->id()).substr(prefix.size());
      const std::string_view candidate = rest.substr(0, rest.find('/'));
      if (seen.insert(candidate).second) candidates.push_back(candidate);
    }
    const std::string_view nearest = seen.contains(part) ? part : NearestName(part, candidates);
    if (nearest.empty()) break;
    absl::StrAppend(&prefix, nearest, "/");
  }
  if (prefix.size() == target.suite.size() + 1) return {};
  std::string id = absl::StrCat(prefix, target.dtype);
  if (std::ranges::any_of(cases, [&](const v1::CaseInfo* info) { return info->id() == id; })) {
    return id;
  }
  prefix.pop_back();
  return prefix;
}

}  // namespace torchcts
