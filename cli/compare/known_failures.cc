#include "cli/compare/known_failures.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <algorithm>
#include <utility>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

constexpr std::string_view kFormat = "1";
constexpr std::string_view kFlaky = "flaky";
constexpr std::string_view kTrials = "trials=";
constexpr std::string_view kConflictMarkers[] = {"<<<<<<<", "|||||||", "=======", ">>>>>>>"};
// More than anybody mends by hand.
constexpr int kListedProblems = 200;

using Words = std::vector<std::string_view>;

bool IsWord(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isgraph(c) && c != '#'; });
}

bool IsToken(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char c) { return absl::ascii_isalnum(c) || c == '_'; });
}

bool IsConflictMarker(std::string_view line) {
  return std::ranges::any_of(kConflictMarkers,
                             [&](std::string_view marker) { return line.starts_with(marker); });
}

bool IsCaseId(std::string_view text) {
  const Words parts = absl::StrSplit(text, '/');
  return parts.size() == 4 && IsToken(parts[0]) && std::ranges::all_of(parts, IsWord);
}

// A "#" inside a word starts no note, so that ID#TRIAL can be refused for what it is.
size_t StartOfNote(std::string_view line) {
  size_t start = line.find('#');
  while (start != line.npos && start > 0 && !absl::ascii_isspace(line[start - 1])) {
    start = line.find('#', start + 1);
  }
  return std::min(start, line.size());
}

class Parser {
 public:
  explicit Parser(std::string_view name) : name_(name) {}

  absl::StatusOr<KnownFailures> Parse(std::string_view text) && {
    if (text.starts_with("\xFF\xFE") || text.starts_with("\xFE\xFF")) {
      return absl::InvalidArgumentError(absl::StrCat(name_, " is UTF-16; save it as UTF-8"));
    }
    absl::ConsumePrefix(&text, "\xEF\xBB\xBF");
    for (const std::string_view line : absl::StrSplit(text, '\n')) {
      ++line_;
      ReadLine(absl::StripAsciiWhitespace(line));
      if (!newer_format_.ok()) return newer_format_;
    }
    if (!lines_.contains("format")) {
      // Its other lines are of no interest if it is another kind of file.
      if (known_.cases.empty()) problems_.clear();
      problems_.push_back(absl::StrCat(name_, " lacks the line \"format ", kFormat,
                                       "\" that a baseline starts with"));
    } else if (problem_count_ > kListedProblems) {
      problems_.push_back(absl::StrCat("and ", problem_count_ - kListedProblems, " more"));
    }
    if (!problems_.empty()) return absl::InvalidArgumentError(absl::StrJoin(problems_, "\n"));
    known_.tail = std::move(comments_);
    return std::move(known_);
  }

 private:
  template <typename... Pieces>
  void Problem(const Pieces&... pieces) {
    if (++problem_count_ > kListedProblems) return;
    problems_.push_back(absl::StrCat(name_, ":", line_, ": ", pieces...));
  }

  void ReadLine(std::string_view line) {
    if (line.empty()) return;
    if (IsConflictMarker(line)) return Problem("a merge conflict; keep one side, and no marker");
    const size_t start = StartOfNote(line);
    const std::string_view note = line.substr(start);
    const Words words =
        absl::StrSplit(line.substr(0, start), absl::ByAnyChar(" \t\r\v\f"), absl::SkipEmpty());
    if (words.empty()) {
      comments_.emplace_back(note);
    } else if (words[0] == "format" || words[0] == "device") {
      ReadSetting(words, note);
    } else {
      ReadEntry(words, note);
    }
  }

  bool IsFirst(std::string_view key) {
    const auto [first, is_new] = lines_.emplace(key, line_);
    if (!is_new) Problem(Quoted(key), " is on line ", first->second, " too; keep one of them");
    return is_new;
  }

  void ReadSetting(const Words& words, std::string_view note) {
    if (!note.empty()) comments_.emplace_back(note);
    known_.head.insert(known_.head.end(), comments_.begin(), comments_.end());
    comments_.clear();
    if (!IsFirst(words[0])) return;
    if (words.size() != 2 || !IsWord(words[1])) {
      Problem("expected one word after \"", words[0], "\"");
    } else if (words[0] == "device") {
      known_.device = words[1];
    } else if (words[1] != kFormat) {
      newer_format_ = absl::InvalidArgumentError(
          absl::StrCat(name_, ":", line_, ": it has format ", Quoted(words[1]),
                       " and this program reads ", kFormat, "; use a newer torchcts"));
    }
  }

  void ReadEntry(const Words& words, std::string_view note) {
    const std::string_view id = words[0];
    if (!IsCaseId(id)) {
      return Problem(Quoted(id), IsCaseId(id.substr(0, id.find('#')))
                                     ? " is one trial; only whole cases are listed"
                                     : " is no case id, which is suite/operator/check/dtype");
    }
    if (!IsFirst(id)) return;
    KnownFailure& entry = known_.cases[std::string(id)];
    entry.note = note;
    entry.comments = std::exchange(comments_, {});
    if (words.size() != 3) {
      return Problem("expected CASE SYMPTOMS trials=N, and a \"#\" before any note");
    }
    entry.signature.symptoms = absl::StrSplit(words[1], ',');
    if (!std::ranges::all_of(entry.signature.symptoms, IsToken)) {
      Problem(Quoted(words[1]), " is no list of symptoms, such as crash,wrong_value");
    }
    entry.flaky = words[2] == kFlaky;
    std::string_view count = words[2];
    int& trials = entry.signature.failed_trials;
    if (!entry.flaky && !(absl::ConsumePrefix(&count, kTrials) &&
                          absl::SimpleAtoi(count, &trials) && trials >= 0)) {
      Problem("found ", Quoted(words[2]), "; expected trials=N, or flaky");
    }
  }

  const std::string_view name_;
  KnownFailures known_;
  int64_t line_ = 0;
  // Those that wait for the line that they stand above.
  std::vector<std::string> comments_;
  // Where each id and setting was first seen.
  std::map<std::string_view, int64_t> lines_;
  std::vector<std::string> problems_;
  int64_t problem_count_ = 0;
  absl::Status newer_format_;
};

void AppendComments(const std::vector<std::string>& comments, std::string& text) {
  if (!comments.empty() && !text.empty() && !text.ends_with("\n\n")) text += '\n';
  for (const std::string& comment : comments) absl::StrAppend(&text, comment, "\n");
}

}  // namespace

absl::StatusOr<KnownFailures> ParseKnownFailures(std::string_view text, std::string_view name) {
  return Parser(name).Parse(text);
}

absl::StatusOr<KnownFailures> ReadKnownFailures(const std::filesystem::path& path) {
  ASSIGN_OR_RETURN(const std::string text, ReadFile(path, kMaxBaselineBytes));
  return ParseKnownFailures(text, path.string());
}

absl::StatusOr<std::string> FormatKnownFailures(const KnownFailures& known) {
  const auto refuse = [](std::string_view what, std::string_view value) {
    return absl::InvalidArgumentError(
        absl::StrCat("a baseline cannot hold the ", what, " ", Quoted(value)));
  };
  std::string text;
  AppendComments(known.head, text);
  absl::StrAppend(&text, "format ", kFormat, "\n");
  if (!known.device.empty()) {
    if (!IsWord(known.device)) return refuse("device", known.device);
    absl::StrAppend(&text, "device ", known.device, "\n");
  }
  if (!known.cases.empty()) text += '\n';
  for (const auto& [id, entry] : known.cases) {
    const auto& [symptoms, trials] = entry.signature;
    if (!IsCaseId(id)) return refuse("case", id);
    if (symptoms.empty() || !std::ranges::all_of(symptoms, IsToken)) {
      return refuse("symptoms", absl::StrJoin(symptoms, ","));
    }
    AppendComments(entry.comments, text);
    // Columns do not line up, or one long id would change every line of a diff.
    absl::StrAppend(&text, id, "  ", absl::StrJoin(symptoms, ","), "  ",
                    entry.flaky ? std::string(kFlaky) : absl::StrCat(kTrials, trials),
                    entry.note.empty() ? "" : "  ", entry.note, "\n");
  }
  AppendComments(known.tail, text);
  return text;
}

}  // namespace torchcts
