#include "server/report/failure_text.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <algorithm>

#include "proto/shared/text.h"

namespace torchcts {
namespace {

constexpr size_t kHeadlineBytes = 160;
// PyTorch follows "could not run" with pages of dispatch keys. The result file has it all.
constexpr size_t kMessageBytes = 1200;
constexpr size_t kOutputBytes = 2000;

std::string ShellWord(std::string_view word) {
  const auto is_plain = [](char c) {
    return absl::ascii_isalnum(c) || std::string_view("_-./:,+@%").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return std::string(word);
  return absl::StrCat("'", absl::StrReplaceAll(word, {{"'", "'\\''"}}), "'");
}

// Later lines are indented too, so that a backend's text cannot pass for a line of ours.
void AddLine(std::string& out, std::string_view label, std::string_view text) {
  text = absl::StripTrailingAsciiWhitespace(text);
  if (text.empty()) return;
  absl::StrAppendFormat(&out, "  %-10s %s\n", absl::StrCat(label, ":"),
                        absl::StrReplaceAll(TerminalSafe(text), {{"\n", "\n             "}}));
}

}  // namespace

std::string ShellCommand(std::span<const std::string> words) {
  return absl::StrJoin(words, " ",
                       [](std::string* out, const std::string& word) { *out += ShellWord(word); });
}

std::string FailureHeadline(const v1::Failure& failure) {
  const std::string_view message = absl::StripLeadingAsciiWhitespace(failure.message());
  const std::string& kind = failure.symptom().empty() ? failure.error_type() : failure.symptom();
  const std::string line = absl::StrCat(kind, ": ", message);
  return TerminalSafe(TextHead(std::string_view(line).substr(0, line.find('\n')), kHeadlineBytes));
}

std::string DescribeDeath(const v1::Death& death) {
  if (death.timed_out()) return absl::StrFormat("timed out after %.1f s", death.duration_seconds());
  if (!death.signal().empty()) return absl::StrCat("killed by ", death.signal());
  return absl::StrCat("exited with code ", death.exit_code());
}

std::string DescribeFailure(const v1::Failure& failure, std::string_view rerun,
                            bool with_traceback) {
  std::string out;
  AddLine(out, "symptom", failure.symptom());
  AddLine(out, "trial", failure.trial());
  AddLine(out, "call", failure.call());
  if (failure.call().empty()) AddLine(out, "shapes", failure.shapes());
  AddLine(out, "error",
          absl::StrCat(failure.error_type(), failure.error_type().empty() ? "" : ": ",
                       TextHead(failure.message(), kMessageBytes)));
  if (failure.has_worst()) {
    const v1::WorstElement& worst = failure.worst();
    AddLine(out, "worst",
            absl::StrFormat("element %s; %d of %d are outside the tolerance", worst.index(),
                            worst.mismatched(), worst.elements()));
    AddLine(out, "expected", worst.expected());
    AddLine(out, "actual", worst.actual());
    AddLine(out, "tolerance",
            absl::StrFormat("rtol %g, atol %g (%s)", worst.rtol(), worst.atol(), worst.category()));
  }
  if (failure.has_death()) AddLine(out, "executor", DescribeDeath(failure.death()));
  AddLine(out, "output", TextTail(failure.output_tail(), kOutputBytes));
  if (with_traceback) AddLine(out, "traceback", failure.traceback());
  AddLine(out, "rerun", rerun);
  return out;
}

const v1::Failure& MainFailure(const v1::CaseResult& result) {
  static const v1::Failure* const unexplained = [] {
    auto* failure = new v1::Failure;
    failure->set_symptom("harness");
    failure->set_error_type("SubprocessFailure");
    failure->set_message("the case failed, and its worker did not say how");
    return failure;
  }();
  return result.failures().empty() ? *unexplained : result.failures(0);
}

}  // namespace torchcts
