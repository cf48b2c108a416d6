#include "server/report/results_directory.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>
#include <unistd.h>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/report/diagnostics.h"
#include "server/report/report.h"
#include "server/report/result_json.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

constexpr size_t kLoggedStarts = 32;
constexpr absl::Duration kLogInterval = absl::Milliseconds(200);
constexpr absl::Duration kSnapshotInterval = absl::Seconds(2);
// A snapshot is followed by a pause this many times as long as it took: 2% of the time at most.
constexpr int kSnapshotRest = 50;

absl::Status WriteResult(const RunRecord& run, const nlohmann::json& metadata, DraftFile& draft) {
  RETURN_IF_ERROR(draft.status());
  return WriteJson([&](JsonSink& sink) { return EmitResult(run, metadata, sink); },
                   JsonForm::kSmaller, draft.stream());
}

absl::flat_hash_set<std::string> CasesToRun(const RunRecord& run) {
  absl::flat_hash_set<std::string> ids;
  for (const v1::PlannedCase& planned : run.plan()) {
    if (planned.disposition() == v1::PlannedCase::DISPOSITION_RUN) ids.insert(planned.info().id());
  }
  return ids;
}

Baseline BaselineFor(const std::filesystem::path& history,
                     const absl::flat_hash_set<std::string>& ids,
                     std::optional<absl::Time> before) {
  return LoadBaseline(
      history, [&](const std::string& id) { return ids.contains(id); },
      before ? HistoryName(*before) : "");
}

}  // namespace

ResultsDirectory::ResultsDirectory(std::filesystem::path folder, const RunRecord& run)
    : folder_(std::move(folder)),
      run_(run),
      prefix_(FilePrefix(run.facts().device.hardware_key())),
      baseline_(std::async(std::launch::async, BaselineFor, Path("history"), CasesToRun(run),
                           run.facts().ended_earlier)),
      next_snapshot_(run.facts().started + kSnapshotInterval) {}

std::filesystem::path ResultsDirectory::Path(std::string_view suffix) const {
  return folder_ / absl::StrCat(prefix_, "_", suffix);
}

absl::Status ResultsDirectory::CheckWritable() const {
  std::error_code ignored;
  const std::filesystem::path history = Path("history");
  return EnsureWritableFolder(std::filesystem::exists(history, ignored) ? history : folder_);
}

void ResultsDirectory::NoteStart(const std::string& id, absl::Time now) {
  if (!started_.insert(id).second) return;
  log_lines_.push_back(
      absl::StrFormat("%8.1fs  %s\n", absl::ToDoubleSeconds(now - run_.facts().started), id));
  if (log_lines_.size() > kLoggedStarts) log_lines_.pop_front();
}

absl::Status ResultsDirectory::WriteRunLog() {
  logged_starts_ = started_.size();
  const std::string notice = run_.facts().plan_summary.local_contract()
                                 ? absl::StrCat("# ", kLocalContractNotice, "\n")
                                 : "";
  return WriteFile(
      Path("runlog.txt"),
      absl::StrFormat("# TorchCTS rolling run log\n# tests started: %d; retained: %d\n%s%s",
                      started_.size(), log_lines_.size(), notice, absl::StrJoin(log_lines_, "")));
}

absl::Status ResultsDirectory::Refresh(absl::Time now) {
  if (started_.size() > logged_starts_ && now >= next_log_) {
    next_log_ = now + kLogInterval;
    RETURN_IF_ERROR(WriteRunLog());
  }
  const int64_t results = run_.scorecard().total.results();
  if (results == saved_results_ || now < next_snapshot_) return absl::OkStatus();
  saved_results_ = results;
  const absl::Time begun = absl::Now();
  DraftFile draft(folder_);
  absl::Status status = WriteResult(run_, ResultMetadata(run_, now, ""), draft);
  if (status.ok()) status = draft.Replace(Path("latest.json"));
  next_snapshot_ = now + std::max(kSnapshotInterval, kSnapshotRest * (absl::Now() - begun));
  return status;
}

std::string ResultsDirectory::ProbeFileName() const {
  if (std::ranges::all_of(run_.facts().probes, &v1::Probe::ok)) return "";
  return absl::StrCat(prefix_, "_harness_probe_failures_", getpid(), ".jsonl");
}

absl::Status ResultsDirectory::WriteDiagnostics() const {
  if (const std::string name = ProbeFileName(); !name.empty()) {
    std::string lines;
    for (const nlohmann::json& record : ProbeFailures(run_.facts())) lines += record.dump() + "\n";
    RETURN_IF_ERROR(WriteFile(folder_ / name, lines));
  }
  if (!HasOracleFailures(run_)) return absl::OkStatus();
  DraftFile draft(folder_);
  RETURN_IF_ERROR(WriteOracleFailures(run_, draft.stream()));
  return draft.Replace(Path(absl::StrCat("opinfo_oracle_failures_", getpid(), ".jsonl")));
}

absl::StatusOr<ResultsDirectory::Written> ResultsDirectory::Finish(absl::Time now) {
  const std::filesystem::path history = Path("history");
  RETURN_IF_ERROR(EnsureWritableFolder(history));
  const nlohmann::json metadata = ResultMetadata(run_, now, ProbeFileName());
  DraftFile draft(history);
  RETURN_IF_ERROR(WriteResult(run_, metadata, draft));
  // Before this run joins the history, or it could become its own baseline.
  const Baseline baseline = baseline_.get();
  Written written{.report = Path("report.md")};
  ASSIGN_OR_RETURN(written.result, AddToHistory(draft, history, now));

  const nlohmann::json reference = {
      {"artifact", (history.filename() / written.result.filename()).string()},
      {"format", kReferenceFormat},
      {"format_version", 1}};
  RETURN_IF_ERROR(WriteFile(Path("latest.json"), reference.dump() + "\n"));
  RETURN_IF_ERROR(WriteFile(written.report, RenderReport(metadata, run_.scorecard(), baseline,
                                                         run_.facts().report_skips)));
  RETURN_IF_ERROR(WriteRunLog());
  RETURN_IF_ERROR(WriteDiagnostics());
  return written;
}

}  // namespace torchcts
