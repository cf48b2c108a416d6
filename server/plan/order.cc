#include "server/plan/order.h"

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "server/plan/case_id.h"

namespace torchcts {
namespace {

// Cases run in waves, the lowest first. Within one they keep the catalog's order and its groups.
constexpr int kFirstWave = std::numeric_limits<int>::min();

// Each differs most from those before it. The others follow.
constexpr std::string_view kTellingDtypes[] = {"float32", "bfloat16",  "int64", "float16",
                                               "bool",    "complex64", "uint8", "float64"};

int64_t DtypeRank(const v1::CaseInfo& info) {
  return std::ranges::find(kTellingDtypes, info.dtype()) - std::begin(kTellingDtypes);
}

// A bug shows as a rule in several dtypes and checks of its operator. So a case is worth less for
// each that tries the same check in another dtype before it, or the same operator in another way.
void AssignWaves(const std::vector<v1::PlannedCase>& cases, std::vector<size_t> places,
                 std::vector<int>& waves) {
  std::ranges::stable_sort(places, {}, [&](size_t place) {
    const v1::CaseInfo& info = cases[place].info();
    return std::pair(DtypeRank(info), info.level());
  });
  absl::flat_hash_map<std::string_view, int> dtypes;
  absl::flat_hash_map<std::pair<std::string_view, std::string_view>, int> checks;
  for (const size_t place : places) {
    const v1::CaseInfo& info = cases[place].info();
    const double nth_dtype = ++dtypes[WithoutDtype(info.id())];
    const double nth_check = ++checks[{OperatorPart(info.id()), info.dtype()}];
    waves[place] = std::ilogb(std::max(info.cost(), 1) * nth_dtype * nth_dtype * nth_check);
  }
}

}  // namespace

bool IsOrdered(const v1::RunSpec& spec) {
  return spec.budget_seconds() > 0 || !spec.first_cases().empty();
}

void OrderCases(const v1::RunSpec& spec, std::vector<v1::PlannedCase>& cases) {
  if (!IsOrdered(spec)) return;
  std::vector<size_t> order(cases.size());
  std::iota(order.begin(), order.end(), 0);
  std::vector<size_t> to_run = order;
  std::erase_if(to_run, [&](size_t place) {
    return cases[place].disposition() != v1::PlannedCase::DISPOSITION_RUN;
  });
  std::vector<int> waves(cases.size());
  if (spec.budget_seconds() > 0) AssignWaves(cases, to_run, waves);
  const absl::flat_hash_set<std::string_view> first(spec.first_cases().begin(),
                                                    spec.first_cases().end());
  for (const size_t place : to_run) {
    v1::CaseInfo& info = *cases[place].mutable_info();
    if (first.contains(info.id())) waves[place] = kFirstWave;
    // A group goes into one shard, and would draw its later cases forward.
    if (!info.group().empty()) absl::StrAppend(info.mutable_group(), " ", waves[place]);
  }
  std::ranges::stable_sort(order, {}, [&](size_t place) { return waves[place]; });
  std::vector<v1::PlannedCase> ordered;
  ordered.reserve(cases.size());
  for (const size_t place : order) ordered.push_back(std::move(cases[place]));
  cases = std::move(ordered);
}

}  // namespace torchcts
