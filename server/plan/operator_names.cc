#include "server/plan/operator_names.h"

#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>

#include <algorithm>

#include "proto/shared/status.h"
#include "server/manifest/names.h"
#include "server/plan/case_id.h"

namespace torchcts {
namespace {

constexpr size_t kMaxUnknownNames = 50;

// Less the ways in which people qualify a name: "add" for "torch.ops.aten.add.default".
std::string_view PlainName(std::string_view name) {
  for (const std::string_view prefix : {"torch.ops.", "torch.", "aten::", "aten."}) {
    absl::ConsumePrefix(&name, prefix);
  }
  return absl::StripSuffix(name, ".default");
}

bool NamesOverload(const absl::flat_hash_set<std::string>& names, std::string_view overload) {
  overload = PlainName(overload);
  return names.contains(overload) || names.contains(BaseName(overload));
}

// An overload matches with or without "aten::". Trying both would defeat a regex that excludes,
// as ^(?!fft) would match "aten::fft_fft", so that kind gets only the form that it was written for.
absl::StatusOr<bool> Matches(const Pattern& pattern, std::string_view op) {
  if (!op.starts_with(kAtenPrefix)) return pattern.Search(op);
  const std::string_view bare = op.substr(kAtenPrefix.size());
  const std::string& source = pattern.source();
  if (absl::StrContains(source, "(?!") || absl::StrContains(source, "(?<!")) {
    return pattern.Search(absl::StrContains(source, "::") ? op : bare);
  }
  ASSIGN_OR_RETURN(const bool found, pattern.Search(bare));
  return found ? true : pattern.Search(op);
}

void WarnOfUnknownNames(const Manifest& manifest, Names operators,
                        std::vector<std::string>& warnings) {
  if (manifest.skip_ops.empty()) return;
  std::vector<std::string_view> known;
  for (const std::string_view name : operators) {
    known.push_back(PlainName(name));
    if (name.starts_with(kAtenPrefix)) known.push_back(BaseName(PlainName(name)));
  }
  std::ranges::sort(known);
  known.erase(std::ranges::unique(known).begin(), known.end());
  size_t unknown = 0;
  for (const std::string& entry : manifest.skip_ops) {
    const std::string_view name = PlainName(entry);
    if (std::ranges::binary_search(known, name) || ++unknown > kMaxUnknownNames) continue;
    const std::string_view nearest = NearestName(name, known);
    warnings.push_back(absl::StrCat("skip_ops: no known operator is named ", Quoted(entry),
                                    nearest.empty() ? "" : "; did you mean ",
                                    nearest.empty() ? "" : absl::StrCat(Quoted(nearest), "?")));
  }
  if (unknown > kMaxUnknownNames) {
    warnings.push_back(absl::StrCat("skip_ops: ", unknown - kMaxUnknownNames, " more are unknown"));
  }
}

void WarnOfIdlePatterns(std::string_view section, const Claims& claims, Names operators,
                        std::vector<std::string>& warnings) {
  for (const auto& [name, claim] : claims) {
    for (const Pattern& pattern : claim.patterns) {
      absl::StatusOr<bool> found = false;
      for (const std::string_view op : operators) {
        found = Matches(pattern, op);
        if (found.value_or(true)) break;
      }
      if (found.value_or(false)) continue;
      warnings.push_back(absl::StrCat(
          section, ".", name, ": ",
          found.ok() ? absl::StrCat("the regex ", Quoted(pattern.source()), " matches no operator")
                     : found.status().message()));
    }
  }
}

}  // namespace

SkippedOperators::SkippedOperators(const Manifest& manifest, const Contract& contract) {
  absl::flat_hash_set<std::string_view> opinfo_names;
  for (const Contract::Operator& info : contract.operators()) {
    opinfo_names.emplace(info.name);
    opinfo_names.emplace(info.op);
  }
  for (const std::string& entry : manifest.skip_ops) {
    const std::string_view name = PlainName(entry);
    names_.emplace(name);
    if (opinfo_names.contains(absl::StripPrefix(entry, "torch."))) {
      // The dispatcher calls linalg.svd "linalg_svd".
      names_.insert(absl::StrReplaceAll(name, {{".", "_"}}));
    } else {
      dispatcher_names_.emplace(name);
    }
  }
}

bool SkippedOperators::Excludes(const v1::CaseInfo& info) const {
  if (names_.empty()) return false;
  if (names_.contains(OperatorPart(info.id()))) return true;
  if (info.op().starts_with(kAtenPrefix)) return NamesOverload(names_, info.op());
  if (!info.op().empty() && names_.contains(info.op())) return true;
  return !info.overloads().empty() &&
         std::ranges::all_of(info.overloads(), [&](const std::string& overload) {
           return NamesOverload(dispatcher_names_, overload);
         });
}

absl::StatusOr<bool> ClaimMatcher::Holds(const Claim& claim, std::string_view op) {
  if (claim.patterns.empty()) return claim.claimed;
  if (op.empty()) return false;
  if (const auto known = answers_.find({&claim, op}); known != answers_.end()) return known->second;
  bool found = false;
  for (const Pattern& pattern : claim.patterns) {
    ASSIGN_OR_RETURN(found, Matches(pattern, op));
    if (found) break;
  }
  answers_[{&claim, op}] = found;
  return found;
}

std::vector<std::string> OperatorWarnings(const Manifest& manifest, const Contract& contract) {
  const std::vector<std::string_view> operators = contract.OperatorNames();
  std::vector<std::string> warnings;
  WarnOfUnknownNames(manifest, operators, warnings);
  WarnOfIdlePatterns("supported_dtypes", manifest.supported_dtypes, operators, warnings);
  WarnOfIdlePatterns("capabilities", manifest.capabilities, operators, warnings);
  return warnings;
}

}  // namespace torchcts
