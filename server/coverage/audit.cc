#include "server/coverage/audit.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <set>

#include "server/manifest/names.h"
#include "server/plan/case_id.h"

namespace torchcts {
namespace {

bool IsCpuGate(std::string_view gate) { return gate == "cpu_build" || gate == "fbgemm"; }

std::string_view StatusByCase(std::string_view id, const v1::Overload& overload) {
  const bool by_script = id.ends_with("/scripted") || id.ends_with("/reference");
  const std::pair<std::string_view, bool> statuses[] = {
      {"covered_backend_pack", by_script && !overload.gate().empty()},
      {"covered_oracle", id.ends_with("/reference")},
      {"covered_property", id.starts_with("rng/") || id.starts_with("errors/")},
      {"covered_opinfo", id.starts_with("opinfo/") || id.starts_with("autograd/")},
      {"covered_generated", id.starts_with("generated/") && !by_script}};
  for (const auto& [status, fits] : statuses) {
    if (fits) return status;
  }
  return "covered_handwritten";
}

// What a declaration says never counts: only a trial on CPU, or a run on the gate's hardware.
void FindCase(const Contract& contract, Surface& surface) {
  const v1::Overload& overload = surface.overload;
  const auto witness = contract.witnesses().find(overload.name());
  const bool is_offered = overload.authored() || !overload.scripts().empty();
  if (witness != contract.witnesses().end() && (is_offered || !witness->second.authored)) {
    surface.case_id = witness->second.case_id;
    surface.level = witness->second.level;
    surface.status = StatusByCase(surface.case_id, overload);
  } else if (!overload.gate().empty() && std::ranges::none_of(overload.proven_gates(), IsCpuGate)) {
    surface.case_id = WithoutDtype(overload.scripts(0));
    surface.level = overload.level();
    surface.status =
        overload.proven_gates().empty() ? "pending_backend_pack" : "covered_backend_pack";
  }
}

// A wildcard gives way to an entry that names the overload, and holds only for its own kind.
const Exclusion* FindExclusion(const v1::Overload& overload,
                               std::span<const Exclusion> exclusions) {
  const Exclusion* wildcard = nullptr;
  for (const Exclusion& exclusion : exclusions) {
    if (std::ranges::count(exclusion.matched, overload.name()) == 0) continue;
    if (exclusion.match == "exact") return &exclusion;
    if (wildcard == nullptr && exclusion.surface == overload.kind()) wildcard = &exclusion;
  }
  return wildcard;
}

void AddAbsent(const Contract& contract, std::span<const Exclusion> exclusions, Audit& audit) {
  std::set<std::string> absent;
  for (const auto& [name, witness] : contract.witnesses()) absent.insert(name);
  for (const Exclusion& exclusion : exclusions) {
    if (exclusion.matched.empty()) absent.insert(exclusion.name);
  }
  for (const Surface& surface : audit.surfaces) absent.erase(surface.overload.name());
  for (const std::string& name : absent) {
    audit.surfaces.push_back({.status = "unavailable_in_pytorch_runtime"});
    audit.surfaces.back().overload.set_name(name);
  }
}

void WarnOf(const Exclusion& exclusion, const std::vector<std::string>& excluded,
            absl::CivilDay today, Audit& audit) {
  const auto warn = [&](const auto&... parts) {
    audit.warnings.push_back(absl::StrCat("exclusion ", Quoted(exclusion.name), " ", parts...));
  };
  if (excluded.empty())
    warn("has no effect: all that it matches has a case, another reason or another surface kind");
  if (exclusion.match != "exact" && !excluded.empty()) {
    warn("gives one reason for each of ", absl::StrJoin(excluded, ", "));
  }
  if (exclusion.review_after < today) {
    warn("was to be reviewed after ", absl::FormatCivilTime(exclusion.review_after));
  }
}

}  // namespace

int Audit::Count(std::string_view status) const {
  return static_cast<int>(std::ranges::count_if(
      surfaces, [&](const Surface& surface) { return surface.status.starts_with(status); }));
}

int Audit::CountRelevant() const {
  return static_cast<int>(std::ranges::count_if(surfaces, &Surface::is_relevant));
}

Audit MakeAudit(std::span<const v1::Overload> overloads, const Contract& contract,
                std::span<const Exclusion> exclusions, absl::CivilDay today) {
  Audit audit = {.pytorch_version = contract.pytorch_version()};
  absl::flat_hash_map<const Exclusion*, std::vector<std::string>> excluded;
  for (const v1::Overload& overload : overloads) {
    Surface& surface = audit.surfaces.emplace_back(overload, "unknown");
    FindCase(contract, surface);
    if (!surface.case_id.empty()) continue;
    if (overload.kind() == "not_backend_relevant") {
      surface.status = "not_backend_relevant";
    } else if (const Exclusion* found = FindExclusion(overload, exclusions)) {
      surface.exclusion = *found;
      surface.exclusion->matched.clear();
      surface.status = found->status;
      excluded[found].push_back(overload.name());
    } else if (contract.witnesses().contains(overload.name())) {
      audit.warnings.push_back(
          absl::StrCat("the contract has a case for ", overload.name(), ", whose call is gone"));
    }
  }
  AddAbsent(contract, exclusions, audit);
  for (const Exclusion& exclusion : exclusions) {
    if (!exclusion.is_built_in) WarnOf(exclusion, excluded[&exclusion], today, audit);
  }
  return audit;
}

}  // namespace torchcts
