#include "server/manifest/tolerance_overrides.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <map>
#include <string>

#include "server/manifest/dtypes.h"

namespace torchcts {
namespace {

constexpr std::string_view kTerms[] = {"rtol", "atol"};
constexpr std::string_view kTiers[] = {"golden", "usable"};

void ReadTerm(const Field& field, std::string_view term, v1::Tolerance& tolerance) {
  if (!field.value().is_number() || field.value().get<double>() < 0) {
    field.Expected("a finite number of at least 0");
  } else if (term == "rtol") {
    tolerance.set_rtol(field.value().get<double>());
  } else {
    tolerance.set_atol(field.value().get<double>());
  }
}

v1::Tolerance ReadTolerance(const Field& field, std::string_view allowed) {
  v1::Tolerance tolerance;
  if (field.value().is_array() && field.value().size() == 2) {
    const std::vector<Field> pair = field.Items(allowed);
    ReadTerm(pair[0], "rtol", tolerance);
    ReadTerm(pair[1], "atol", tolerance);
    return tolerance;
  }
  for (const Field& entry : field.Entries(allowed)) {
    if (entry.HasKnownKey("key", kTerms)) ReadTerm(entry, entry.key(), tolerance);
  }
  return tolerance;
}

void ReadTiers(const Field& field, v1::ToleranceOverride& result) {
  if (!field.value().contains("golden") && !field.value().contains("usable")) {
    *result.mutable_golden() = ReadTolerance(
        field, R"({"rtol": R, "atol": A}, (R, A), Tol(R, A) or TieredTol(golden, usable))");
    *result.mutable_usable() = result.golden();
    return;
  }
  for (const Field& tier : field.Entries("a dict")) {
    if (!tier.HasKnownKey("tier", kTiers)) continue;
    *(tier.key() == "golden" ? result.mutable_golden() : result.mutable_usable()) =
        ReadTolerance(tier, R"(Tol(R, A), (R, A) or {"rtol": R, "atol": A})");
  }
  const v1::Tolerance& golden = result.golden();
  const v1::Tolerance& usable = result.usable();
  if ((usable.has_rtol() && usable.rtol() < golden.rtol()) ||
      (usable.has_atol() && usable.atol() < golden.atol())) {
    field.Warn("the usable tier is tighter than the golden one; are they swapped?");
  }
}

constexpr std::pair<std::string_view, std::string_view> kCategoriesOfCustomTests[] = {
    {"noncontiguous_mm", "use matmul"},
    {"strided_reduction", "use reduction"},
    {"loss_prod", "use loss"},
    {"dequant_matmul", "use matmul"},
    {"statistical", "judge distributions by counts, with no tolerance"}};

// Whether the key is good.
bool ReadKey(const Field& field, v1::ToleranceOverride& result) {
  const size_t cut = field.key().find_first_of(":/");
  if (cut == std::string_view::npos) {
    field.Error(R"(a key must be "category:dtype", "category/dtype" or (category, dtype))");
    return false;
  }
  const std::string_view category = absl::StripAsciiWhitespace(field.key().substr(0, cut));
  const bool known = Contains(ToleranceCategoryNames(), category);
  if (!known) {
    field.Error(absl::StrCat("unknown category ", Quoted(category), "; ",
                             SuggestName(category, ToleranceCategoryNames())));
  }
  const absl::StatusOr<const Dtype*> dtype =
      ParseDtype(absl::StripAsciiWhitespace(field.key().substr(cut + 1)));
  if (!dtype.ok()) field.Error(dtype.status().message());
  if (!known || !dtype.ok()) return false;
  for (const auto& [special, usual] : kCategoriesOfCustomTests) {
    if (special != category) continue;
    field.Warn(absl::StrCat("only custom tests use ", special, "; built-in cases ", usual));
  }
  result.set_category(category);
  result.set_dtype((*dtype)->name);
  return true;
}

}  // namespace

std::vector<v1::ToleranceOverride> ReadToleranceOverrides(const Field& field) {
  std::vector<v1::ToleranceOverride> overrides;
  std::map<std::string, std::string_view> spellings;
  for (const Field& entry : field.Entries(R"(a dict from "category:dtype" to a tolerance)")) {
    v1::ToleranceOverride result;
    const bool good_key = ReadKey(entry, result);
    ReadTiers(entry, result);
    if (!good_key) continue;
    const auto [earlier, is_new] =
        spellings.emplace(absl::StrCat(result.category(), ":", result.dtype()), entry.key());
    if (is_new) {
      overrides.push_back(std::move(result));
    } else {
      entry.Error(absl::StrCat("means the same as ", Quoted(earlier->second), "; keep one"));
    }
  }
  return overrides;
}

}  // namespace torchcts
