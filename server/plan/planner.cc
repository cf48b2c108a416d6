#include "server/plan/planner.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <map>
#include <tuple>

#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/plan/case_id.h"
#include "server/plan/gates.h"
#include "server/plan/operator_names.h"
#include "server/plan/run_spec.h"
#include "server/plan/selector.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

using v1::CaseInfo;
using v1::PlannedCase;
using Cases = std::vector<const CaseInfo*>;

constexpr int kOpInfoLevel = 2;
constexpr size_t kMaxListedTargets = 10;

// The cases of every catalog. One that has no dtype may be in several, and is taken once.
Cases Join(std::span<const Catalog* const> catalogs) {
  Cases cases;
  absl::flat_hash_set<std::string_view> untyped;
  for (const Catalog* catalog : catalogs) {
    for (const CaseInfo& info : *catalog) {
      if (info.dtype() != "any" || untyped.insert(info.id()).second) cases.push_back(&info);
    }
  }
  return cases;
}

// A dtype that is not claimed is not recorded, so it has no catalog. Its operators are taken from
// the contract, so that each still has its reason.
Catalog UnclaimedCases(const Selector& selector, const Manifest& manifest, const Contract& contract,
                       std::span<const Catalog* const> catalogs) {
  Catalog cases;
  if (!selector.dtypes().empty()) return cases;
  absl::flat_hash_set<std::string_view> listed;
  for (const Catalog* catalog : catalogs) {
    const auto typed = std::ranges::find_if(*catalog, [](auto& c) { return c.dtype() != "any"; });
    if (typed != catalog->end()) listed.insert(typed->dtype());
  }
  std::vector<std::string> dtypes = RecordedDtypes();
  std::erase_if(dtypes, [&](const std::string& dtype) {
    return listed.contains(dtype) || RunsDtype(dtype, selector, manifest) ||
           !selector.TargetsReach(dtype);
  });
  for (const std::string& dtype : dtypes) {
    for (const Contract::Operator& op : contract.operators()) {
      CaseInfo& info = *cases.Add();
      info.set_id(absl::StrCat("opinfo/", op.name, "/forward/", dtype));
      info.set_suite("opinfo");
      info.set_op(op.op);
      info.set_check("forward");
      info.set_dtype(dtype);
      info.set_level(kOpInfoLevel);
      info.set_contract_key(op.name);
    }
  }
  return cases;
}

void Apply(Hold hold, PlannedCase& planned) {
  planned.set_disposition(hold.disposition);
  planned.set_reason(hold.reason);
  planned.set_detail(std::move(hold.detail));
}

PlannedCase& Append(const CaseInfo& info, std::optional<Hold> hold, Plan& plan) {
  PlannedCase& planned = plan.cases.emplace_back();
  *planned.mutable_info() = info;
  planned.set_disposition(PlannedCase::DISPOSITION_RUN);
  if (hold) Apply(*std::move(hold), planned);
  return planned;
}

// Counts cases by suite, disposition and reason. The views must outlive it.
class Tally {
 public:
  void Add(std::string_view suite, PlannedCase::Disposition disposition, std::string_view reason) {
    ++counts_[{suite, disposition, reason}];
  }

  // Adds the plan's own cases, and writes the counts into its summary.
  void Finish(Plan& plan) && {
    for (const PlannedCase& planned : plan.cases) {
      Add(planned.info().suite(), planned.disposition(), planned.reason());
    }
    for (const auto& [key, cases] : std::map<Key, int>(counts_.begin(), counts_.end())) {
      v1::PlanCount& count = *plan.summary.add_counts();
      count.set_suite(std::get<0>(key));
      count.set_disposition(std::get<1>(key));
      count.set_reason(std::get<2>(key));
      count.set_cases(cases);
    }
  }

 private:
  using Key = std::tuple<std::string_view, PlannedCase::Disposition, std::string_view>;
  absl::flat_hash_map<Key, int> counts_;
};

// Lower is better. Bool comes last whatever its size, since two values show few faults.
auto LargeTierRank(const PlannedCase& planned) {
  const Dtype* dtype = FindDtype(planned.info().dtype());
  if (dtype == nullptr) dtype = &AllDtypes().back();
  return std::tuple(dtype->kind == Dtype::Kind::kBool, dtype->bytes, dtype->kind, dtype);
}

// A case of the large tier that would run.
struct LargeCase {
  size_t index;
  bool named;
};

// What goes wrong at a large size is indexing, which one dtype shows as well as all.
void KeepNarrowest(std::span<const LargeCase> large, std::vector<PlannedCase>& cases) {
  absl::flat_hash_map<std::string_view, const PlannedCase*> narrowest;
  for (const LargeCase& each : large) {
    const PlannedCase& planned = cases[each.index];
    const PlannedCase*& best = narrowest[WithoutDtype(planned.info().id())];
    if (best == nullptr || LargeTierRank(planned) < LargeTierRank(*best)) best = &planned;
  }
  for (const LargeCase& each : large) {
    PlannedCase& planned = cases[each.index];
    const PlannedCase* best = narrowest[WithoutDtype(planned.info().id())];
    if (each.named || best == &planned) continue;
    Apply({PlannedCase::DISPOSITION_FILTERED, "covered_by_narrower_dtype",
           absl::StrCat("a large case runs in one dtype, here ", best->info().dtype())},
          planned);
  }
}

std::string WhyNoCase(const Target& target, const Selector& selector, const Manifest& manifest,
                      const Cases& cases) {
  if (const Dtype* dtype = FindDtype(target.dtype)) {
    if (!dtype->recorded) return absl::StrCat("there are no cases for ", dtype->name);
    if (!RunsDtype(dtype->name, selector, manifest)) {
      return absl::StrCat(dtype->name, " is not among this run's dtypes; add --dtype ",
                          dtype->name);
    }
  }
  const std::string nearest = NearestId(target, cases);
  if (target.suite == recording::kSuite && !recording::IsPackaged(recording::NameIn(target.name)) &&
      nearest.empty()) {
    return "a recording's cases need its --recording, and --collect-only lists them";
  }
  if (nearest.empty()) return "--collect-only lists the ids";
  return absl::StrCat("did you mean ", Quoted(nearest), "?");
}

absl::Status CheckTargetsWereFound(const Selector& selector, const Manifest& manifest,
                                   const Cases& cases) {
  const std::vector<const Target*> unused = selector.UnusedTargets();
  if (unused.empty()) return absl::OkStatus();
  std::vector<std::string> lines;
  for (const Target* target : unused) {
    if (lines.size() == kMaxListedTargets) {
      lines.push_back(absl::StrCat("and ", unused.size() - kMaxListedTargets, " more"));
      break;
    }
    lines.push_back(absl::StrCat(Quoted(target->text), " names no case; ",
                                 WhyNoCase(*target, selector, manifest, cases)));
  }
  return absl::InvalidArgumentError(absl::StrJoin(lines, "\n"));
}

// Not an error, since one list of known failures may serve runs in several dtypes.
std::vector<std::string> DeselectNotices(const Selector& selector) {
  const std::vector<const Target*> unused = selector.UnusedDeselects();
  if (unused.empty()) return {};
  return {absl::StrCat(
      "--deselect ", Quoted(unused[0]->text), " names no case of this run",
      unused.size() > 1 ? absl::StrCat(", nor do ", unused.size() - 1, " more") : std::string())};
}

void PlanContractCollection(const Cases& cases, Plan& plan) {
  Tally tally;
  for (const CaseInfo* info : cases) {
    if (!info->defines_contract()) {
      tally.Add(info->suite(), PlannedCase::DISPOSITION_DESELECTED, "defines_no_contract");
    } else if (info->not_run_reason().empty()) {
      Append(*info, std::nullopt, plan);
    } else {
      Append(
          *info,
          Hold{PlannedCase::DISPOSITION_FILTERED, info->not_run_reason(), info->not_run_detail()},
          plan);
    }
  }
  plan.summary.mutable_selection()->set_min_level(1);
  plan.summary.mutable_selection()->set_max_level(kMaxLevel);
  std::move(tally).Finish(plan);
}

}  // namespace

absl::StatusOr<Plan> MakePlan(const v1::RunSpec& spec, const Manifest& manifest,
                              const v1::DeviceInfo& device,
                              std::span<const Catalog* const> catalogs, const Contract* contract) {
  Plan plan{.settings = MakeRunSettings(spec, manifest)};
  const MemoryLimits limits(spec, manifest, device);
  limits.Fill(plan.settings);
  Cases cases = Join(catalogs);
  if (spec.mode() == v1::RunSpec::MODE_COLLECT_CONTRACT) {
    PlanContractCollection(cases, plan);
    return plan;
  }
  if (contract == nullptr) return absl::InternalError("a plan needs a contract");
  ASSIGN_OR_RETURN(Selector selector, Selector::Create(spec.selection()));
  ASSIGN_OR_RETURN(*plan.summary.mutable_selection(),
                   ResolveSelection(spec.selection(), selector, manifest));
  const Catalog unclaimed = spec.selection().recordings().empty()
                                ? UnclaimedCases(selector, manifest, *contract, catalogs)
                                : Catalog();
  for (const CaseInfo& info : unclaimed) cases.push_back(&info);

  Gates gates({.manifest = manifest,
               .contract = *contract,
               .device = device,
               .selection = plan.summary.selection(),
               .limits = limits,
               .run_pending = spec.run_pending()});
  Tally tally;
  std::vector<LargeCase> large;
  for (const CaseInfo* info : cases) {
    const Selector::Choice choice = selector.Choose(*info);
    if (choice.reason.empty()) {
      PlannedCase& planned = Append(*info, gates.Check(*info, choice.named), plan);
      RETURN_IF_ERROR(gates.status());
      if (planned.disposition() != PlannedCase::DISPOSITION_RUN) continue;
      for (const std::string_view trial : choice.trials) planned.add_trials(trial);
      if (info->large_tensor_mb() > 0) large.push_back({plan.cases.size() - 1, choice.named});
    } else if (spec.mode() == v1::RunSpec::MODE_SHOW_SKIPS) {
      Append(*info,
             Hold{PlannedCase::DISPOSITION_DESELECTED, choice.reason, std::string(choice.detail)},
             plan);
    } else {
      tally.Add(info->suite(), PlannedCase::DISPOSITION_DESELECTED, choice.reason);
    }
  }
  // A result may be older than the catalog. The client says which of its cases are gone.
  if (!spec.has_triage()) RETURN_IF_ERROR(CheckTargetsWereFound(selector, manifest, cases));
  KeepNarrowest(large, plan.cases);
  std::move(tally).Finish(plan);

  if (!manifest.custom_test_dirs.empty() && !spec.has_custom_code() &&
      !plan.settings.has_replay()) {
    plan.summary.add_notices("the submission lacks the files of the manifest's custom_test_dirs");
  }
  for (const std::vector<std::string>& notices :
       {CheckManifest(spec.manifest_json()).warnings, OperatorWarnings(manifest, *contract),
        SpecNotices(selector, manifest, device), DeselectNotices(selector)}) {
    plan.summary.mutable_notices()->Add(notices.begin(), notices.end());
  }
  return plan;
}

}  // namespace torchcts
