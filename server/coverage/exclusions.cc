#include "server/coverage/exclusions.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/strip.h>

#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "server/manifest/entry_list.h"
#include "server/manifest/pattern.h"
#include "server/plan/case_id.h"

namespace torchcts {
namespace {

constexpr std::string_view kKeys[] = {"name",   "match", "surface",     "category",
                                      "reason", "owner", "review_after"};
constexpr std::string_view kMatches[] = {"exact", "base", "regex"};
constexpr std::string_view kSurfaces[] = {
    "functional_data",     "out_variant",     "mutating_or_inplace",
    "view_or_alias",       "factory",         "rng",
    "layout_storage",      "metadata_device", "autograd_backward",
    "not_backend_relevant"};
// With the status of each.
constexpr std::pair<std::string_view, std::string_view> kCategories[] = {
    {"backend_specific_internal", "excluded"},
    {"dispatcher_plumbing", "excluded_framework_plumbing"},
    {"distributed_or_c10d", "excluded_distributed_scope"},
    {"cpu_reference_invalid", "excluded"},
    {"unsafe_direct_invocation", "excluded_unsupported_public_api"},
    {"covered_by_public_surface", "excluded"},
    {"deprecated_or_removed", "excluded_deprecated_or_removed"},
    {"manual_future_scope", "excluded"},
    {"host_storage", "excluded_host_storage"}};

Exclusion ReadExclusion(const Field& field) {
  for (const Field& entry : field.Entries("an object")) entry.HasKnownKey("key", kKeys);
  if (!field.is_dict()) return {};
  std::vector<std::string_view> missing(std::begin(kKeys), std::end(kKeys));
  std::erase_if(missing, [&](std::string_view key) { return field.value().contains(key); });
  Exclusion exclusion;
  if (field.value().contains("name")) exclusion.name = TextOf(field.Entry("name"));
  if (!missing.empty()) {
    field.Error(
        absl::StrCat("it lacks ", absl::StrJoin(missing, ", "), "; an exclusion needs each"));
    return exclusion;
  }
  std::vector<std::string_view> categories;
  for (const auto& row : kCategories) categories.push_back(row.first);
  exclusion.match = kMatches[ChoiceOf(field.Entry("match"), kMatches)];
  exclusion.surface = kSurfaces[ChoiceOf(field.Entry("surface"), kSurfaces)];
  std::tie(exclusion.category, exclusion.status) =
      kCategories[ChoiceOf(field.Entry("category"), categories)];
  exclusion.reason = TextOf(field.Entry("reason"));
  exclusion.owner = TextOf(field.Entry("owner"));
  exclusion.review_after = DateOf(field.Entry("review_after"));
  if (exclusion.match == "regex" && !absl::StrContainsIgnoreCase(exclusion.reason, "regex")) {
    field.Entry("reason").Error("it must say why a regex is needed, with the word \"regex\"");
  }
  return exclusion;
}

absl::Status FindMatches(std::span<const v1::Overload> overloads, Exclusion& exclusion) {
  std::optional<Pattern> pattern;
  if (exclusion.match == "regex") {
    ASSIGN_OR_RETURN(pattern, Pattern::Compile(exclusion.name));
  }
  const std::string wanted = OverloadName(exclusion.name);
  for (const v1::Overload& overload : overloads) {
    bool matches = wanted == (exclusion.match == "base" ? BaseName(overload.name())
                                                        : std::string_view(overload.name()));
    if (pattern) {
      ASSIGN_OR_RETURN(matches, pattern->Search(overload.name()));
    }
    if (matches) exclusion.matched.push_back(overload.name());
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::vector<Exclusion>> ParseExclusions(std::string_view text, std::string_view file,
                                                       std::span<const v1::Overload> overloads,
                                                       bool is_built_in) {
  std::vector<Exclusion> exclusions;
  const auto read = [&](const Field& entry, const std::vector<std::string>& errors) {
    Exclusion& exclusion = exclusions.emplace_back(ReadExclusion(entry));
    exclusion.is_built_in = is_built_in;
    if (!errors.empty()) return exclusion.name;
    if (const absl::Status status = FindMatches(overloads, exclusion); !status.ok()) {
      entry.Entry("name").Error(status.message());
    } else if (exclusion.matched.empty() && !is_built_in) {
      entry.Error(
          absl::StrCat("it matches no overload of this PyTorch; delete it, or mend its "
                       "name: ",
                       SuggestOverload(exclusion.name, overloads)));
    }
    return exclusion.name;
  };
  RETURN_IF_ERROR(
      ReadEntryList(text, file, {"exclusions", "exclusion", kMaxExclusionsBytes}, read));
  return exclusions;
}

absl::StatusOr<std::vector<Exclusion>> LoadExclusions(std::span<const v1::Overload> overloads) {
  std::vector<Exclusion> all;
  for (const bool is_built_in : {false, true}) {
    const std::filesystem::path path =
        is_built_in ? ShareDir() / "contracts" / kExclusionsFile : kExclusionsFile;
    if (std::error_code ignored; !is_built_in && !std::filesystem::exists(path, ignored)) continue;
    ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxExclusionsBytes));
    ASSIGN_OR_RETURN(std::vector<Exclusion> some,
                     ParseExclusions(text, path.string(), overloads, is_built_in));
    std::ranges::move(some, std::back_inserter(all));
  }
  return all;
}

std::string OverloadName(std::string_view typed) {
  typed = absl::StripSuffix(absl::StripAsciiWhitespace(typed), ".default");
  return absl::StrCat(kAtenPrefix, absl::StripPrefix(typed, kAtenPrefix));
}

std::string SuggestOverload(std::string_view name, std::span<const v1::Overload> overloads) {
  std::vector<std::string_view> names;
  for (const v1::Overload& overload : overloads) names.push_back(overload.name());
  const std::string_view nearest = NearestName(OverloadName(name), names);
  return nearest.empty() ? "`torchcts coverage audit` lists them all, with their gates"
                         : absl::StrCat("did you mean ", Quoted(nearest), "?");
}

}  // namespace torchcts
