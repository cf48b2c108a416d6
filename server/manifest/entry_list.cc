#include "server/manifest/entry_list.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include "server/manifest/json_text.h"

namespace torchcts {
namespace {

constexpr size_t kMaxProblems = 20;

std::string Outline(const EntryListForm& form) {
  return absl::StrCat(R"({"version": 1, ")", form.list, R"(": [...]})");
}

void ReadEntries(const nlohmann::json& document, const EntryListForm& form, EntryReader read,
                 std::vector<std::string>& problems) {
  ManifestCheck check;
  const Field root(document, check);
  if (!root.is_dict() || !document.contains("version") || !document.contains(form.list)) {
    problems.push_back(absl::StrCat("expected ", Outline(form)));
    return;
  }
  if (document["version"] != 1) root.Entry("version").Expected("1, the only version");
  const std::vector<Field> entries =
      root.Entry(form.list).Items(absl::StrCat("a list of ", form.noun, "s"));
  std::ranges::move(check.errors, std::back_inserter(problems));
  for (const Field& entry : entries) {
    if (problems.size() > kMaxProblems) break;
    check.errors.clear();
    const std::string name = read(entry, check.errors);
    const std::string lead = name.empty() ? "" : absl::StrCat(form.noun, " ", Quoted(name), ": ");
    for (const std::string& error : check.errors) problems.push_back(lead + error);
  }
}

std::string Trimmed(const Field& field) {
  if (!field.value().is_string()) return "";
  return std::string(absl::StripAsciiWhitespace(field.value().get_ref<const std::string&>()));
}

}  // namespace

absl::Status ReadEntryList(std::string_view text, std::string_view file, const EntryListForm& form,
                           EntryReader read) {
  std::vector<std::string> problems;
  if (text.size() > form.max_bytes) {
    problems.push_back(
        absl::StrCat("it has ", text.size(), " bytes; the limit is ", form.max_bytes));
  } else if (absl::StrContains(text, '\0')) {
    problems.emplace_back("it has NUL bytes, as a binary or UTF-16 file does; save it as UTF-8");
  } else if (absl::StripAsciiWhitespace(text).empty()) {
    problems.push_back(absl::StrCat("it is empty; delete it, or write ", Outline(form)));
  } else if (const auto document = ParseJsonText(text, problems); !document.ok()) {
    problems = {std::string(document.status().message())};
  } else {
    for (std::string& repeated : problems) repeated += ": the key is given twice; keep one";
    ReadEntries(*document, form, read, problems);
  }
  if (problems.empty()) return absl::OkStatus();
  if (problems.size() > kMaxProblems) {
    problems.resize(kMaxProblems);
    problems.emplace_back("there are more problems");
  }
  return absl::InvalidArgumentError(
      absl::StrCat(file, ": ", absl::StrJoin(problems, absl::StrCat("\n", file, ": "))));
}

std::string TextOf(const Field& field) {
  std::string text = Trimmed(field);
  if (text.empty()) field.Expected("a string that is not empty");
  return text;
}

size_t ChoiceOf(const Field& field, Names names) {
  for (size_t i = 0; i < names.size(); ++i) {
    if (absl::EqualsIgnoreCase(Trimmed(field), names[i])) return i;
  }
  field.Expected(absl::StrJoin(names, " or "));
  return 0;
}

absl::CivilDay DateOf(const Field& field) {
  absl::CivilDay day;
  if (!absl::ParseCivilTime(Trimmed(field), &day))
    field.Expected(R"(a date, such as "2027-01-31")");
  return day;
}

}  // namespace torchcts
