#include "cli/run_follower.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/time/clock.h>

#include "cli/baseline_summary.h"
#include "cli/compare/baseline_rules.h"
#include "cli/exit_code.h"
#include "cli/isolation_record.h"
#include "cli/summary.h"
#include "proto/shared/status.h"
#include "server/report/draft_file.h"
#include "server/report/failure_text.h"
#include "server/report/junit.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

// A backend that lacks most kernels would otherwise scroll for minutes.
constexpr int64_t kDetailedFailures = 50;

}  // namespace

absl::Status CheckOutputs(const RunOptions& options) {
  const auto refuse = [](std::string_view problem, std::string_view flag) {
    return absl::InvalidArgumentError(absl::StrCat(problem, "; give another ", flag));
  };
  if (options.results_dir.empty()) return refuse("a folder needs a name", "--results-dir");
  if (const absl::Status status = EnsureWritableFolder(options.results_dir); !status.ok()) {
    return refuse(status.message(), "--results-dir");
  }
  if (options.junit_path.empty()) return absl::OkStatus();
  std::error_code ignored;
  const std::filesystem::path junit = std::filesystem::absolute(options.junit_path, ignored);
  if (!junit.has_filename() || !IsReplaceable(junit)) {
    return refuse(options.junit_path + " is not a plain file", "--junitxml");
  }
  const absl::Status status = EnsureWritableFolder(junit.parent_path());
  return status.ok() ? status : refuse(status.message(), "--junitxml");
}

RunFollower::RunFollower(const RunOptions& options, const Request& request, absl::Time started,
                         Console& console)
    : options_(options),
      request_(request),
      console_(console),
      verbosity_(options.verbose - options.quiet),
      run_({.spec = request.spec,
            .started = started,
            .rerun_flags = request.rerun_flags,
            .report_skips = options.report_skips}) {}

absl::Status RunFollower::ReadBaseline() {
  if (options_.baseline.empty()) return absl::OkStatus();
  absl::StatusOr<KnownFailures> known = ReadKnownFailures(options_.baseline);
  if (!known.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        known.status().message(),
        absl::IsNotFound(known.status()) ? "; `torchcts baseline update` writes one" : ""));
  }
  known_ = *std::move(known);
  return absl::OkStatus();
}

absl::Status RunFollower::OnEvent(v1::WatchRunResponse& event, absl::Time now) {
  RunFacts& facts = run_.facts();
  if (event.has_device()) {
    RETURN_IF_ERROR(OnDevice(event.device()));
  } else if (event.has_probes()) {
    facts.probes.assign(event.probes().probes().begin(), event.probes().probes().end());
    if (verbosity_ >= 0 && !options_.validation && !facts.probes.empty()) {
      console_.Print(ProbeTable(facts.probes));
    }
  } else if (event.has_plan()) {
    for (v1::PlannedCase& planned : *event.mutable_plan()->mutable_cases()) {
      meter_.AddPlanned(planned);
      run_.AddPlanned(std::move(planned));
    }
  } else if (event.has_plan_summary()) {
    return OnPlanSummary(event.plan_summary(), now);
  }
  if (!directory_) return absl::OkStatus();
  for (const std::string& id : event.started().case_ids()) directory_->NoteStart(id, now);
  for (const v1::CaseResult& result : event.results().results()) {
    RETURN_IF_ERROR(OnResult(result, now));
  }
  return absl::OkStatus();
}

absl::Status RunFollower::OnDevice(const v1::DeviceInfo& device) {
  run_.facts().device = device;
  if (verbosity_ >= 0) console_.Print(DescribeDevice(device), Color::kBold);
  if (options_.validation) {
    console_.Print("Validation checks the harness on CPU. It says nothing about an accelerator.");
  }
  return known_ ? CheckDevice(*known_, options_.baseline, device.device_name()) : absl::OkStatus();
}

absl::Status RunFollower::OnPlanSummary(const v1::PlanSummary& summary, absl::Time now) {
  run_.facts().plan_summary = summary;
  meter_.Start(now);
  console_.BeginPhase(absl::Now());
  if (summary.local_contract()) console_.Print(kLocalContractNotice, Color::kYellow);
  if (verbosity_ >= 0) console_.Print(DescribePlan(summary));
  if (const std::string line = DescribeIsolation(run_); verbosity_ >= 0 && !line.empty()) {
    console_.Print(line);
  }
  absl::Status writable = directory_.emplace(options_.results_dir, run_).CheckWritable();
  if (writable.ok()) return writable;
  return absl::InvalidArgumentError(
      absl::StrCat(writable.message(), "; mend that, or give another --results-dir"));
}

absl::Status RunFollower::OnResult(const v1::CaseResult& result, absl::Time now) {
  ASSIGN_OR_RETURN(const v1::PlannedCase* planned, run_.AddResult(result, now));
  directory_->NoteStart(result.id(), now - absl::Milliseconds(result.duration_ms()));
  meter_.AddResult(planned->info(), result.status());
  ShowResult(*planned, result);
  return absl::OkStatus();
}

bool RunFollower::IsKnown(const v1::PlannedCase& planned, const v1::CaseResult& result) const {
  if (!known_) return false;
  const auto entry = known_->cases.find(result.id());
  return entry != known_->cases.end() &&
         Expects(entry->second, SignatureOf(result), !planned.trials().empty());
}

void RunFollower::ShowResult(const v1::PlannedCase& planned, const v1::CaseResult& result) {
  const v1::CaseInfo& info = planned.info();
  const std::string_view status = StatusName(result.status());
  std::string title = absl::StrFormat("%-5s %s", status, result.id());
  if (!run_.facts().run_id.empty()) absl::StrAppend(&title, " on ", result.worker());
  if (!IsFailure(status)) {
    if (verbosity_ <= 0) return;
    if (result.status() == v1::STATUS_SKIP) {
      return console_.Print(
          absl::StrCat(title, " - ", result.skip_reason(), ": ", result.skip_detail()),
          Color::kYellow);
    }
    return console_.Print(
        absl::StrFormat("%s (%s, %s, %.1f ms)", title, Plural(result.trials(), "trial"),
                        ExecutionName(result.execution()), result.duration_ms()),
        Color::kGreen);
  }
  if (options_.traceback_style == "no") return;
  const v1::Failure& failure = MainFailure(result);
  // Known failures must not use up the room of those that are news.
  if (IsKnown(planned, result)) {
    ++known_so_far_;
    title += " (known)";
    if (verbosity_ <= 0) {
      return console_.Print(absl::StrCat(title, " - ", FailureHeadline(failure)), Color::kYellow);
    }
  }
  const int64_t number = run_.scorecard().total.bad() - known_so_far_;
  if (options_.traceback_style == "line" || (number > kDetailedFailures && verbosity_ <= 0)) {
    if (number == kDetailedFailures + 1 && options_.traceback_style != "line") {
      console_.Print("From here on a failure gets one line. -v shows them all in full.");
    }
    return console_.Print(absl::StrCat(title, " - ", FailureHeadline(failure)), Color::kRed);
  }
  console_.Print(result.failed_trials() == 0
                     ? title
                     : absl::StrFormat("%s (%d of %s)", title, result.failed_trials(),
                                       Plural(result.trials(), "trial")),
                 Color::kRed);
  const auto show = [&](const v1::Failure& one) {
    console_.Print(
        DescribeFailure(one, run_.RerunCommand(info, one.trial()), request_.show_traceback) + "\n");
  };
  show(failure);
  for (int i = 1; verbosity_ > 0 && i < result.failures_size(); ++i) show(result.failures(i));
}

void RunFollower::OnTick(absl::Time now) {
  if (!directory_ || run_.facts().ended_earlier) return;
  const absl::Status status = directory_->Refresh(now);
  if (status.ok() || std::exchange(snapshot_failed_, true)) return;
  console_.Print(absl::StrCat("warning: ", status.message(), "; the run goes on"), Color::kYellow);
}

bool RunFollower::HasSomethingToKeep() const {
  if (!directory_) return false;
  const Counts& total = run_.scorecard().total;
  switch (run_.facts().end.outcome()) {
    case v1::RunEnd::OUTCOME_CANCELLED:
    case v1::RunEnd::OUTCOME_BUDGET_SPENT:
      return run_.cases_to_run() > 0;
    case v1::RunEnd::OUTCOME_NOTHING_SELECTED:
      return total.not_run() > 0;
    default:
      return total.results() > 0;
  }
}

absl::Status RunFollower::WriteArtifacts(absl::Time now) {
  ASSIGN_OR_RETURN(written_, directory_->Finish(now));
  RETURN_IF_ERROR(WriteAdaptiveIsolation(options_.results_dir, run_, request_.earlier, now));
  if (verbosity_ >= 0) {
    console_.Print(
        absl::StrCat("Result: ", written_.result.string(), "\nReport: ", written_.report.string()));
  }
  return absl::OkStatus();
}

absl::Status RunFollower::WriteJunitFile(absl::Time now) const {
  if (options_.junit_path.empty()) return absl::OkStatus();
  const std::filesystem::path path = std::filesystem::absolute(options_.junit_path);
  DraftFile draft(path.parent_path());
  RETURN_IF_ERROR(WriteJunit(run_, now, draft.stream()));
  return draft.Replace(path);
}

absl::Status RunFollower::ApplyBaseline() {
  if (!known_ || !directory_) return absl::OkStatus();
  ASSIGN_OR_RETURN(RunOutcomes outcomes, RunOutcomes::Of(run_));
  BaselineVerdict& verdict = run_.facts().baseline.emplace(CompareWithKnown(*known_, outcomes));
  verdict.file = options_.baseline;
  // A result that is missing may be a new failure.
  const v1::RunEnd& end = run_.facts().end;
  verdict.exit_code = run_.unfinished() > 0 ? std::max(end.exit_code(), kExitFailed)
                                            : ExitCodeUnderBaseline(verdict, end);
  return absl::OkStatus();
}

int RunFollower::Finish(const v1::RunEnd& end, absl::Time now) {
  run_.SetEnd(end);
  const bool keep = HasSomethingToKeep();
  if (run_.scorecard().total.results() > 0) PrintFindings(run_, console_);
  absl::Status written = ApplyBaseline();
  if (keep) written.Update(WriteArtifacts(now));
  // Also for a run that never began, or CI would show the file that an earlier run left.
  written.Update(WriteJunitFile(now));
  if (end.outcome() == v1::RunEnd::OUTCOME_BUDGET_SPENT && end.exit_code() == kExitOk) {
    console_.Print(absl::StrCat("Not all was tested: ", end.message()), Color::kYellow);
  }
  Conclude(end);
  if (!written.ok()) Complain(written.message(), kExitInternal);
  const std::optional<BaselineVerdict>& verdict = run_.facts().baseline;
  const int exit_code = verdict ? verdict->exit_code : end.exit_code();
  if (verdict) PrintBaselineVerdict(run_, written_.result, verbosity_ > 0, console_);
  if (directory_) {
    PrintTotals(run_, run_.facts().ended_earlier.value_or(absl::Now()) - run_.facts().started,
                written.ok() && exit_code == kExitOk, console_);
  }
  return written.ok() ? exit_code : kExitInternal;
}

}  // namespace torchcts
