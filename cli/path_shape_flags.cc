#include "cli/path_shape_flags.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <CLI/CLI.hpp>
#include <set>

#include "proto/shared/paths.h"
#include "server/plan/path_shape_filter.h"
#include "worker/executor/shapes/corpus.h"

namespace torchcts {
namespace {

constexpr char kGroup[] = "PATH SHAPES";
constexpr char kLongPrefix[] = "--path-shape-";

std::string Spelled(std::string_view key, std::string_view separator) {
  return absl::StrReplaceAll(key, {{"_", separator}});
}

// `describe` gives the help for a key.
template <class Describe>
void AddSelectors(CLI::App& command, std::string_view prefix, PathShapeOptions& options,
                  Describe describe) {
  for (const std::string_view key : PathShapeKeys()) {
    const auto take = [&options, key](const std::vector<std::string>& given) {
      std::vector<std::string>& values = options.values[std::string(key)];
      values.insert(values.end(), given.begin(), given.end());
    };
    command
        .add_option_function<std::vector<std::string>>(absl::StrCat(prefix, Spelled(key, "-")),
                                                       take, describe(key))
        ->type_name("NAME")
        ->allow_extra_args(false)
        ->group(kGroup);
  }
}

// By key.
std::map<std::string, std::set<std::string>> KnownValues(const shapes::Corpus& corpus) {
  std::map<std::string, std::set<std::string>> known;
  for (const shapes::Row& row : corpus.rows) {
    for (const std::string& label : row.Labels()) {
      const size_t mark = label.find('=');
      known[label.substr(0, mark)].insert(label.substr(mark + 1));
    }
  }
  return known;
}

absl::Status UnknownValue(std::string_view key, std::string_view value,
                          const std::set<std::string>& known) {
  const std::vector<std::string_view> names(known.begin(), known.end());
  const bool too_many = key == "case" && NearestName(value, names).empty();
  return absl::InvalidArgumentError(
      absl::StrCat("unknown path-shape ", Spelled(key, " "), " ", Quoted(value), "; ",
                   too_many ? "`torchcts path-shapes list --all-resource-tiers` has them all"
                            : SuggestName(value, names)));
}

}  // namespace

void AddPathShapeFlags(CLI::App& command, PathShapeOptions& options) {
  AddSelectors(command, kLongPrefix, options, [](std::string_view key) {
    return absl::StrCat("Of the path shapes, only this ", Spelled(key, " "),
                        ". Repeat it, or join names with , or +");
  });
  command
      .add_flag("--all-resource-tiers", options.all_tiers,
                "The heavy and stress path shapes too, beside smoke and standard")
      ->group(kGroup);
}

void AddShortPathShapeFlags(CLI::App& command, PathShapeOptions& options) {
  AddSelectors(command, "--", options, [](std::string_view key) {
    return absl::StrCat("Short for ", kLongPrefix, Spelled(key, "-"));
  });
}

absl::Status SelectPathShapes(const PathShapeOptions& options, const shapes::Corpus& corpus,
                              v1::Selection& selection) {
  selection.set_only_path_shapes(options.only_path_shapes);
  if (!corpus.problems.empty()) return absl::FailedPreconditionError(corpus.problems.front());
  std::map<std::string, std::set<std::string>> known = KnownValues(corpus);
  std::set<std::string> labels;
  for (const auto& [key, texts] : options.values) {
    for (const std::string& text : texts) {
      for (const std::string_view piece : absl::StrSplit(text, absl::ByAnyChar(",+"))) {
        const std::string value = absl::AsciiStrToLower(absl::StripAsciiWhitespace(piece));
        if (!known[key].contains(value)) return UnknownValue(key, piece, known[key]);
        labels.insert(absl::StrCat(key, "=", value));
      }
    }
  }
  for (const shapes::Tier& tier : corpus.index.tiers) {
    if (options.all_tiers) labels.insert("resource_tier=" + tier.name);
  }
  selection.mutable_path_shape_labels()->Assign(labels.begin(), labels.end());
  return absl::OkStatus();
}

absl::Status SelectPathShapes(const PathShapeOptions& options, v1::Selection& selection) {
  const bool selects = options.all_tiers || !options.values.empty();
  return SelectPathShapes(
      options, selects ? shapes::ReadCorpus(ShareDir() / shapes::kFolder) : shapes::Corpus(),
      selection);
}

std::map<std::string, std::vector<std::string>> PathShapeFlagValues() {
  std::map<std::string, std::vector<std::string>> flags;
  for (const auto& [key, values] : KnownValues(shapes::ReadCorpus(ShareDir() / shapes::kFolder))) {
    if (key == "case") continue;
    for (const char* prefix : {"--", kLongPrefix})
      flags[prefix + Spelled(key, "-")].assign(values.begin(), values.end());
  }
  return flags;
}

}  // namespace torchcts
