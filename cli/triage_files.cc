#include "cli/triage_files.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/report/failure_text.h"
#include "server/report/history.h"
#include "server/report/markdown.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::ordered_json;

constexpr int kFormatVersion = 1;

// From the folder. Empty if it has no script. The digest keeps ids apart that read alike.
std::string ScriptPath(const Suspect& suspect) {
  const CaseRecord& record = suspect.record;
  if (!record.failure || record.failure->diagnosis().script().empty()) return "";
  return absl::StrCat(kScriptFolder, "/repro_", FilePrefix(record.id), "_",
                      Sha256(record.id).substr(0, 8), ".py");
}

std::string_view TrialOf(const Triage::Entry& entry) {
  const std::optional<v1::Failure>& failure = entry.verdict.failure;
  return failure && !failure->trial().empty() ? failure->trial() : entry.suspect->trial;
}

template <typename Key>
std::map<std::string, int> CountBy(const Triage& triage, Key Verdict::* key) {
  std::map<std::string, int> counts;
  for (const Triage::Entry& entry : triage.entries) ++counts[std::string(entry.verdict.*key)];
  counts.erase("");
  return counts;
}

Json TextOrNull(std::string_view text) { return text.empty() ? Json() : Json(ValidUtf8(text)); }

Json ToJson(const v1::Failure& failure) {
  return {{"symptom", TextOrNull(failure.symptom())},
          {"error_type", TextOrNull(failure.error_type())},
          {"message", TextOrNull(failure.message())},
          {"call", TextOrNull(failure.call())},
          {"signal", TextOrNull(failure.death().signal())},
          {"output_tail", TextOrNull(failure.output_tail())}};
}

Json ToJson(const Triage::Entry& entry) {
  const auto& [suspect, verdict] = entry;
  const v1::TriageFinding finding = suspect->rerun ? suspect->rerun->triage() : v1::TriageFinding();
  return {{"id", TextOrNull(suspect->record.id)},
          {"trial", TextOrNull(TrialOf(entry))},
          {"source", suspect->source},
          {"failed", verdict.failure.has_value()},
          {"class", TextOrNull(verdict.class_name)},
          {"behaviour", verdict.behaviour},
          {"attempts", finding.attempts()},
          {"failed_attempts", finding.failed_attempts()},
          {"blamed_case", TextOrNull(finding.blamed_case())},
          {"blamed_trial", TextOrNull(finding.blamed_trial())},
          {"note", TextOrNull(verdict.note)},
          {"failure", verdict.failure ? ToJson(*verdict.failure) : Json()},
          {"rerun", TextOrNull(suspect->record.rerun)},
          {"script", TextOrNull(ScriptPath(*suspect))}};
}

Json ToJson(const Triage& triage) {
  Json cases = Json::array();
  for (const Triage::Entry& entry : triage.entries) cases.push_back(ToJson(entry));
  return {{"format_version", kFormatVersion},
          {"torchctsd_version", kVersion},
          {"generated_at", Timestamp(absl::Now())},
          {"device_name", triage.device},
          {"pytorch_version", TextOrNull(triage.pytorch_version)},
          {"result_file", TextOrNull(triage.result_file.string())},
          {"complete", triage.complete},
          {"classes", CountBy(triage, &Verdict::class_name)},
          {"behaviours", CountBy(triage, &Verdict::behaviour)},
          {"cases", std::move(cases)}};
}

std::string ToMarkdown(const Triage& triage) {
  constexpr size_t kNoteBytes = 300;
  std::map<std::string, std::vector<MarkdownRow>> by_class;
  for (const Triage::Entry& entry : triage.entries) {
    const auto& [suspect, verdict] = entry;
    by_class[verdict.class_name.empty() ? "passed" : verdict.class_name].push_back(
        {MarkdownCode(TrialName(suspect->record.id, TrialOf(entry))),
         std::string(verdict.behaviour), MarkdownCode(TextHead(verdict.note, kNoteBytes)),
         MarkdownCode(verdict.failure ? FailureHeadline(*verdict.failure) : ""),
         MarkdownCode(ScriptPath(*suspect))});
  }
  std::string text = absl::StrCat("# Triage of ", MarkdownCode(triage.device), "\n\n");
  if (!triage.result_file.empty()) {
    absl::StrAppend(&text, "From ", MarkdownCode(triage.result_file.string()), ". ");
  }
  absl::StrAppend(&text, "Cases: ", CountBehaviours(triage), ".",
                  triage.complete ? "" : " The reruns were cut short.", "\n\n");
  std::vector<MarkdownRow> counts;
  std::string sections;
  for (const auto& [name, rows] : by_class) {
    counts.push_back({MarkdownCode(name), absl::StrCat(rows.size())});
    absl::StrAppend(&sections, "## ", MarkdownCode(name), "\n\n",
                    MarkdownTable({"Case", "Behaviour", "Evidence", "Failure", "Script"}, rows));
  }
  return absl::StrCat(text, MarkdownTable({"Class", "Cases"}, counts), sections);
}

}  // namespace

absl::Status PrepareFolder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (!error && access(folder.c_str(), W_OK | X_OK) != 0) error = {errno, std::generic_category()};
  if (!error) return absl::OkStatus();
  return absl::InvalidArgumentError(absl::StrCat("cannot write into ", folder.string(), ": ",
                                                 error.message(), "; give another --output-dir"));
}

absl::StatusOr<int> WriteScripts(std::span<const Suspect> suspects, const fs::path& folder) {
  int written = 0;
  for (const Suspect& suspect : suspects) {
    const std::string path = ScriptPath(suspect);
    if (path.empty()) continue;
    if (written++ == 0) RETURN_IF_ERROR(PrepareFolder(folder / kScriptFolder));
    RETURN_IF_ERROR(WriteFile(folder / path, suspect.record.failure->diagnosis().script()));
  }
  return written;
}

absl::Status WriteTriage(const Triage& triage, const fs::path& folder) {
  RETURN_IF_ERROR(WriteFile(folder / kTriageJson, ToJson(triage).dump(2) + "\n"));
  return WriteFile(folder / kTriageMarkdown, ToMarkdown(triage));
}

std::string CountBehaviours(const Triage& triage) {
  if (triage.entries.empty()) return "none";
  return absl::StrJoin(CountBy(triage, &Verdict::behaviour), ", ", [](auto* out, const auto& row) {
    absl::StrAppend(out, row.second, " ", row.first);
  });
}

}  // namespace torchcts
