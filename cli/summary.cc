#include "cli/summary.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <map>

#include "cli/exit_code.h"
#include "proto/shared/text.h"
#include "server/report/failure_text.h"

namespace torchcts {
namespace {

constexpr size_t kListed = 10;

template <typename Map>
int64_t CountOf(const Map& counts, const typename Map::key_type& key) {
  const auto found = counts.find(key);
  return found == counts.end() ? 0 : found->second;
}

void PrintCauses(const Scorecard& card, Console& console) {
  const std::vector<Cause> causes = card.causes.Rank();
  for (const bool unsupported : {false, true}) {
    size_t listed = 0;
    for (const Cause& cause : causes) {
      if ((cause.kind == Cause::kUnsupported) != unsupported || ++listed > kListed) continue;
      if (listed == 1) {
        console.Print(absl::StrCat(unsupported ? "Not supported" : "Causes",
                                   ", by the cases that a fix would clear"),
                      Color::kBold);
      }
      console.Print(absl::StrFormat("%7d  %s", cause.cases.size(), cause.title));
      if (unsupported || cause.example.failure->diagnosis().script().empty()) continue;
      const std::string words[] = {"torchcts", "repro", cause.example.id};
      console.Print("         " + ShellCommand(words));
    }
    if (listed > kListed)
      console.Print(absl::StrCat("         The report has ", listed - kListed, " more."));
  }
}

void PrintFailures(const Scorecard& card, Console& console) {
  if (card.total.bad() == 0) return;
  PrintCauses(card, console);
  console.Print("Failures", Color::kBold);
  for (const auto& [id, record] : card.listed_failures) {
    console.Print(
        absl::StrFormat("  %-5s %s - %s", record.status, id, FailureHeadline(*record.failure)));
  }
  const int64_t unlisted = card.total.bad() - std::ssize(card.listed_failures);
  if (unlisted > 0) console.Print(absl::StrCat("  and ", unlisted, " more."));
}

void PrintWarnings(const Scorecard& card, Console& console) {
  if (card.quality_warnings.empty()) return;
  console.Print(Plural(std::ssize(card.quality_warnings), "quality warning"), Color::kYellow);
  size_t listed = 0;
  for (const auto& [id, warning] : card.quality_warnings) {
    if (listed++ == kListed) return console.Print("  The report has more.");
    console.Print(absl::StrCat("  ", id, " - ", warning));
  }
}

void PrintModel(const Readiness& model, Console& console) {
  constexpr Color kColors[] = {Color::kGreen, Color::kRed, Color::kYellow};
  console.Print(absl::StrCat(model.recording, " in ", model.dtype, " ", model.Sentence()),
                kColors[model.verdict]);
  size_t listed = 0;
  for (const Readiness::Operator& op : model.operators) {
    if (op.state > Readiness::Operator::kUntested) break;
    if (listed++ == kListed) return console.Print("          The report has more.");
    console.Print(absl::StrFormat(
        "%7s of its calls  %-8s  %s%s%s", model.ShareOf(op), op.StateName(), op.overload,
        op.holds_up.empty() ? "" : ", beneath " + absl::StrJoin(op.holds_up, ", "),
        op.NeedsWork() ? "" : " - " + op.detail));
  }
}

void PrintModels(const RunRecord& run, Console& console) {
  const std::vector<Readiness> models = run.scorecard().models.Assess();
  if (!run.facts().spec.selection().recordings().empty()) {
    for (const Readiness& model : models) PrintModel(model, console);
  } else if (std::ranges::any_of(models,
                                 [](const auto& model) { return model.absent_calls == 0; })) {
    console.Print(absl::StrFormat(
        "Of %d packaged models and dtypes, %d will run. The report has each.", models.size(),
        std::ranges::count(models, Readiness::kWillRun, &Readiness::verdict)));
  }
}

void PrintTrials(const Scorecard& card, Console& console) {
  const auto& passes = card.passes_by_execution;
  console.Print(absl::StrFormat("Compared %s. Passed cases: %d native, %d fallback, %d unknown.",
                                Plural(card.trials, "trial"), CountOf(passes, "native"),
                                CountOf(passes, "fallback"), CountOf(passes, "unknown")));
  if (const int64_t bugs = CountOf(card.left_out, "framework_bug"); bugs > 0) {
    console.Print(absl::StrCat("Left out as framework_bug: ", Plural(bugs, "trial"),
                               " where PyTorch's own CPU kernel is at fault."),
                  Color::kYellow);
  }
  std::vector<std::string> others;
  for (const auto& [reason, count] : card.left_out) {
    if (reason != "framework_bug") others.push_back(absl::StrCat(count, " ", reason));
  }
  if (!others.empty()) console.Print("Trials left out: " + absl::StrJoin(others, ", ") + ".");
}

}  // namespace

std::string DescribeDevice(const v1::DeviceInfo& device) {
  const std::string& hardware = device.hardware_name();
  return absl::StrCat(
      "Testing ", device.device_name(), hardware.empty() ? "" : " (" + hardware + ")",
      " with PyTorch ", device.pytorch_version(),
      device.backend_build().empty() ? "" : " and backend build ", device.backend_build());
}

std::string DescribePlan(const v1::PlanSummary& summary) {
  std::map<v1::PlannedCase::Disposition, int64_t> cases;
  for (const v1::PlanCount& count : summary.counts()) cases[count.disposition()] += count.cases();
  return absl::StrFormat("%s to run; %d filtered, %d skip-marked, %d deselected",
                         Plural(cases[v1::PlannedCase::DISPOSITION_RUN], "case"),
                         cases[v1::PlannedCase::DISPOSITION_FILTERED],
                         cases[v1::PlannedCase::DISPOSITION_SKIP_MARKED],
                         cases[v1::PlannedCase::DISPOSITION_DESELECTED]);
}

std::string ProbeTable(std::span<const v1::Probe> probes) {
  static constexpr char kRow[] = "  %-11s %-18s %-7s %s";
  std::string table = absl::StrFormat(kRow, "kind", "probe", "status", "note");
  for (const v1::Probe& probe : probes) {
    const std::string_view note = std::string_view(probe.note()).substr(0, probe.note().find('\n'));
    absl::StrAppend(
        &table, "\n",
        absl::StripTrailingAsciiWhitespace(absl::StrFormat(
            kRow, probe.kind(), probe.name(), probe.ok() ? "ok" : "failed", TextHead(note, 100))));
  }
  return table;
}

void PrintFindings(const RunRecord& run, Console& console) {
  PrintFailures(run.scorecard(), console);
  PrintWarnings(run.scorecard(), console);
  PrintTrials(run.scorecard(), console);
  PrintModels(run, console);
}

void PrintTotals(const RunRecord& run, absl::Duration elapsed, bool succeeded, Console& console) {
  const Counts& total = run.scorecard().total;
  const std::string unfinished =
      run.unfinished() == 0 ? "" : absl::StrCat(", ", run.unfinished(), " unfinished");
  console.Print(
      absl::StrFormat("%d passed, %d failed, %s, %d skipped%s; %d filtered, %d skip-marked, "
                      "%d deselected in %s",
                      total.passed, total.failed, Plural(total.errors, "error"), total.skipped,
                      unfinished, total.filtered, total.skip_marked, run.deselected(),
                      ShortDuration(elapsed)),
      succeeded ? Color::kGreen : Color::kRed);
}

int Conclude(const v1::RunEnd& end) {
  if (end.exit_code() != kExitOk && !end.message().empty()) Complain(end.message(), kExitFailed);
  return end.exit_code();
}

}  // namespace torchcts
