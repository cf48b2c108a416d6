#include "server/plan/isolation.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <fnmatch.h>

#include <algorithm>

#include "proto/shared/blame.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/plan/case_id.h"
#include "server/plan/contract.h"

namespace torchcts {
namespace {

using v1::CaseInfo;
using Match = CrashRule::Match;

constexpr size_t kMaxReasonBytes = 512;
constexpr size_t kMaxNotices = 10;

// "sin" for "aten::sin", "aten::sin.default" and "aten.sin.default" alike.
std::string_view BareName(std::string_view name) {
  name = absl::StripPrefix(absl::StripPrefix(name, kAtenPrefix), "aten.");
  return absl::StripSuffix(name, ".default");
}

// Node ids are full of brackets, so a glob's may be meant as they stand.
bool FitsGlob(const std::string& glob, const std::string& text) {
  return !text.empty() && (fnmatch(glob.c_str(), text.c_str(), FNM_NOESCAPE) == 0 ||
                           fnmatch(absl::StrReplaceAll(glob, {{"[", "[[]"}}).c_str(), text.c_str(),
                                   FNM_NOESCAPE) == 0);
}

bool IsOfKind(const std::string& kind, const CaseInfo& info) {
  const bool is_own_kind = info.suite() == "opinfo" || info.suite() == "generated";
  return absl::EqualsIgnoreCase(kind, is_own_kind ? info.suite() : "handwritten");
}

struct Constraint {
  std::string_view key;
  bool (*holds)(const std::string& value, const CaseInfo&);
};

// The other keys name labels that only TorchCTS's tests have. They hold for any case, since to
// isolate one too many costs only time.
// clang-format off
constexpr Constraint kCaseConstraints[] = {
    {"suite", [](const std::string& v, const CaseInfo& c) {
       return absl::EqualsIgnoreCase(v, c.suite()); }},
    {"dtype", [](const std::string& v, const CaseInfo& c) { return v == c.dtype(); }},
    {"semantic_level", [](const std::string& v, const CaseInfo& c) {
       return v == absl::StrCat(c.level()); }},
    {"test_kind", IsOfKind},
    {"coverage_kind", IsOfKind},
    {"nodeid_glob", [](const std::string& v, const CaseInfo& c) {
       return FitsGlob(v, c.id()) || FitsGlob(v, NodeIdOf(c)); }},
    {"coverage_id_glob", [](const std::string& v, const CaseInfo& c) {
       return FitsGlob(v, c.op()); }},
};
// clang-format on

bool MeetsConstraints(const CrashRule& rule, const CaseInfo& info) {
  return std::ranges::all_of(rule.constraints, [&](const auto& given) {
    const auto* row =
        std::ranges::find(kCaseConstraints, std::string_view(given.first), &Constraint::key);
    return row == std::end(kCaseConstraints) ||
           std::ranges::any_of(given.second, [&](const auto& v) { return row->holds(v, info); });
  });
}

// Finds a case's rule by the names in the case, so that many rules cost little for each.
class RuleIndex {
 public:
  // The rules must outlive it. Among equals, the first wins.
  explicit RuleIndex(std::vector<const CrashRule*> rules) : rules_(std::move(rules)) {
    std::ranges::stable_sort(rules_, {}, [](const CrashRule* rule) {
      return std::pair(rule->match, -std::ssize(rule->constraints));
    });
    for (size_t rank = 0; rank < rules_.size(); ++rank) {
      const CrashRule& rule = *rules_[rank];
      const std::string& name = rule.match == Match::kNodeId       ? rule.target->name
                                : rule.match == Match::kDispatcher ? rule.dispatcher
                                                                   : rule.coverage_id;
      ranks_[{rule.match, BareName(name)}].push_back(rank);
    }
  }

  const CrashRule* Find(const CaseInfo& info) const {
    if (rules_.empty()) return nullptr;
    size_t best = rules_.size();
    const auto consider = [&](Match match, std::string_view name) {
      const auto found = ranks_.find({match, BareName(name)});
      if (found == ranks_.end()) return;
      for (const size_t rank : found->second) {
        const CrashRule& rule = *rules_[rank];
        if (rank < best && (match != Match::kNodeId || rule.target->Matches(info)) &&
            MeetsConstraints(rule, info)) {
          best = rank;
        }
      }
    };
    consider(Match::kNodeId, "");
    for (const Match match : {Match::kNodeId, Match::kCoverageId}) {
      consider(match, OperatorPart(info.id()));
      consider(match, info.op());
    }
    for (const std::string& overload : info.overloads()) consider(Match::kDispatcher, overload);
    return best < rules_.size() ? rules_[best] : nullptr;
  }

 private:
  std::vector<const CrashRule*> rules_;
  absl::flat_hash_map<std::pair<Match, std::string_view>, std::vector<size_t>> ranks_;
};

std::string WhyForAnotherDevice(const CrashRule& rule, const v1::DeviceInfo& device) {
  const auto fits = [](std::string_view wanted, std::string_view found) {
    return absl::EqualsIgnoreCase(wanted, "any") || absl::EqualsIgnoreCase(wanted, found);
  };
  // Only as far as the bound goes, so that "2.12" takes in 2.12.1.
  const auto version_beside = [&](const std::vector<int>& bound) {
    std::vector<int> version = VersionNumbers(device.pytorch_version());
    version.resize(bound.size());
    return version;
  };
  if (!fits(rule.backend, device.device_name())) {
    return absl::StrCat("it is for the backend ", rule.backend);
  }
  if (!fits(rule.hardware, device.hardware_key())) {
    return absl::StrCat("it is for the hardware ", rule.hardware, ", not ", device.hardware_key());
  }
  if (version_beside(rule.pytorch_min) < rule.pytorch_min) {
    return absl::StrCat("it is for PyTorch from ", absl::StrJoin(rule.pytorch_min, "."));
  }
  if (version_beside(rule.pytorch_max) > rule.pytorch_max) {
    return absl::StrCat("it is for PyTorch up to ", absl::StrJoin(rule.pytorch_max, "."));
  }
  return "";
}

// Those that can match a case on this device. What their owners should hear goes to `summary`.
std::vector<const CrashRule*> RulesInForce(std::span<const CrashRule> rules,
                                           const v1::DeviceInfo& device, absl::CivilDay today,
                                           v1::PlanSummary& summary) {
  std::vector<const CrashRule*> in_force;
  size_t notices = 0;
  const auto notice = [&](const CrashRule& rule, std::string_view text) {
    if (++notices > kMaxNotices) return;
    summary.add_notices(absl::StrCat("the crash rule ", Quoted(rule.id), text));
  };
  for (const CrashRule& rule : rules) {
    if (!WhyForAnotherDevice(rule, device).empty()) continue;
    if (const std::string why = WhyIdle(rule, device); !why.empty()) {
      notice(rule, absl::StrCat(" isolates nothing: ", why));
      continue;
    }
    in_force.push_back(&rule);
    if (rule.review_after < today) {
      notice(rule,
             absl::StrCat(" was due for review after ", absl::FormatCivilTime(rule.review_after),
                          "; remove it, or move its review_after"));
    }
  }
  if (notices > kMaxNotices) {
    summary.add_notices(
        absl::StrCat("and so on, for ", notices - kMaxNotices, " more crash rules"));
  }
  return in_force;
}

}  // namespace

absl::StatusOr<std::vector<CrashRule>> CheckIsolationFields(const v1::RunSpec& spec) {
  const auto is_large = [](const v1::EarlierCrash& crash) {
    return crash.ByteSizeLong() > kMaxEarlierCrashBytes;
  };
  if (spec.earlier_crashes_size() > kMaxEarlierCrashes ||
      std::ranges::any_of(spec.earlier_crashes(), is_large)) {
    return absl::InvalidArgumentError(absl::StrCat("a run may name ", kMaxEarlierCrashes,
                                                   " earlier crashes, of ", kMaxEarlierCrashBytes,
                                                   " bytes each"));
  }
  if (spec.crash_rules_json().empty()) return std::vector<CrashRule>();
  return ParseCrashRules(spec.crash_rules_json(), kCrashRulesFile);
}

std::string WhyIdle(const CrashRule& rule, const v1::DeviceInfo& device) {
  std::string why = WhyForAnotherDevice(rule, device);
  if (!why.empty() || rule.match != Match::kNodeId || rule.target) return why;
  return absl::StrCat("no case corresponds to TorchCTS's test ", Quoted(rule.nodeid),
                      "; give a case's id, or match by dispatcher");
}

bool IsOfDevice(const v1::EarlierCrash& crash, const v1::DeviceInfo& device) {
  return crash.device_name() == device.device_name() &&
         crash.hardware_key() == device.hardware_key() &&
         crash.pytorch_version() == device.pytorch_version();
}

absl::Status PlanIsolation(const v1::RunSpec& spec, const v1::DeviceInfo& device,
                           std::span<const CrashRule> packaged, absl::CivilDay today, Plan& plan) {
  ASSIGN_OR_RETURN(std::vector<CrashRule> rules, CheckIsolationFields(spec));
  rules.insert(rules.end(), packaged.begin(), packaged.end());
  if (spec.ignore_crash_rules()) rules.clear();
  const RuleIndex index(RulesInForce(rules, device, today, plan.summary));
  absl::flat_hash_map<std::string_view, const v1::Isolation*> earlier;
  for (const v1::EarlierCrash& crash : spec.earlier_crashes()) {
    if (IsOfDevice(crash, device)) earlier.emplace(crash.case_id(), &crash.isolation());
  }
  for (v1::PlannedCase& planned : plan.cases) {
    if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) continue;
    if (const CrashRule* rule = index.Find(planned.info())) {
      v1::Isolation& isolation = *planned.mutable_isolation();
      isolation.set_source(kCrashRuleSource);
      isolation.set_origin(rule->id);
      isolation.set_reason(TextHead(rule->reason, kMaxReasonBytes));
      isolation.set_expected_signal(rule->expected_signal);
    } else if (const auto found = earlier.find(planned.info().id()); found != earlier.end()) {
      *planned.mutable_isolation() = *found->second;
    }
  }
  return absl::OkStatus();
}

}  // namespace torchcts
