#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/case_lookup.h"
#include "cli/commands.h"
#include "cli/compare/case_words.h"
#include "cli/compare/path_shape_rows.h"
#include "cli/exit_code.h"
#include "server/plan/case_id.h"
#include "server/plan/selector.h"
#include "server/report/failure_text.h"

namespace torchcts {
namespace {

constexpr size_t kListedCases = 20;

struct ExplainOptions {
  std::string target;
  std::string file;
  RunOptions run;
};

// Lines up with DescribeFailure().
void PrintField(std::string_view label, std::string_view text, Console& console) {
  if (text.empty()) return;
  console.Print(absl::StrFormat("  %-10s %s", absl::StrCat(label, ":"),
                                absl::StrReplaceAll(text, {{"\n", "\n             "}})));
}

void PrintCase(const v1::CaseInfo& info, Console& console) {
  console.Print(info.id(), Color::kBold);
  PrintField("checks", WhatItChecks(info.id()), console);
  if (IsPathShape(info)) {
    const std::optional<PathShapeRow> row = FindPathShape(std::string(OperatorPart(info.id())));
    if (row) PrintField("aims at", row->intent, console);
  }
  PrintField("level", absl::StrCat(info.level()), console);
  PrintField("overloads", absl::StrJoin(info.overloads(), ", "), console);
  PrintField("needs", absl::StrJoin(info.capabilities(), ", "), console);
}

void PrintReason(const std::string& reason, const std::string& detail, Console& console) {
  PrintField("reason", absl::StrCat(reason, detail.empty() ? "" : ": ", detail), console);
  PrintField("way out", WayOut(reason), console);
}

void PrintPlanned(const v1::PlannedCase& planned, Console& console) {
  if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) {
    console.Print("A run with this manifest leaves it out", Color::kYellow);
    PrintReason(planned.reason(), planned.detail(), console);
  } else if (planned.info().large_tensor_mb() > 0) {
    console.Print("A run with this manifest includes it, unless a narrower dtype stands for it");
  } else {
    console.Print("A run with this manifest includes it");
  }
}

// A result only counts its deselected cases, so its selection is applied again.
void PrintAbsence(const v1::CaseInfo& info, const Absence& absence, Console& console) {
  if (!absence.selection) return;
  absl::StatusOr<Selector> selector = Selector::Create(*absence.selection);
  if (!selector.ok()) return;
  const Selector::Choice choice = selector->Choose(info);
  console.Print(!choice.reason.empty() ? "The last run did not select it"
                : absence.finished     ? "The last run had no such case"
                                       : "The last run ended before it",
                Color::kBold);
  PrintField("from", absence.file.string(), console);
  if (choice.reason.empty()) return;
  PrintReason(std::string(choice.reason), std::string(choice.detail), console);
}

void PrintDiagnosis(const std::string& id, const v1::Diagnosis& diagnosis, Console& console) {
  console.Print(diagnosis.complete() ? "Diagnosis" : "Diagnosis, which is incomplete",
                Color::kBold);
  PrintField("operator", diagnosis.overload(), console);
  PrintField("smallest", diagnosis.call(), console);
  for (const v1::Diagnosis::Need& need : diagnosis.needs())
    PrintField("only", need.text(), console);
  const std::string words[] = {"torchcts", "repro", id};
  if (!diagnosis.script().empty()) PrintField("script", ShellCommand(words), console);
}

void PrintPast(const PastCase& past, Console& console) {
  const CaseRecord& record = past.record;
  std::string verdict = record.status.empty() ? "did not run" : record.status;
  if (record.trials > 0) {
    absl::StrAppend(&verdict, " (",
                    record.failure ? absl::StrCat(past.failed_trials, " of ") : std::string(),
                    Plural(record.trials, "trial"), record.partial ? ", chosen by ID#TRIAL)" : ")");
  }
  console.Print(absl::StrCat(past.newest ? "Last result: " : "In an earlier result: ", verdict),
                Color::kBold);
  PrintField(
      "from",
      absl::StrCat(past.file.string(), " (", past.device, ", PyTorch ", past.pytorch_version, ")"),
      console);
  if (!record.reason.empty()) PrintReason(record.reason, record.detail, console);
  if (record.execution == "fallback")
    PrintField("fallback", "the CPU did some of its work", console);
  PrintField("warning", record.quality_warning, console);
  for (const auto& [reason, count] : record.left_out) {
    PrintField("left out", absl::StrCat(Plural(count, "trial"), " as ", reason), console);
  }
  if (!record.failure) return;
  console.Print(DescribeFailure(*record.failure, record.rerun, /*with_traceback=*/false));
  if (record.failure->has_diagnosis())
    PrintDiagnosis(record.id, record.failure->diagnosis(), console);
}

int RefuseSeveral(const Target& target, const std::vector<v1::PlannedCase>& cases) {
  std::string message =
      absl::StrCat(Quoted(target.text), " names ", cases.size(), " cases; give one, such as");
  for (const v1::PlannedCase& planned :
       std::span(cases).first(std::min(cases.size(), kListedCases))) {
    absl::StrAppend(&message, "\n  ", planned.info().id());
  }
  return Complain(message, kExitUsage);
}

// Empty where only the planner can tell.
std::string IdOf(const Target& target) {
  if (!target.exact || target.any_variant) return "";
  return target.Id();
}

int Explain(const ExplainOptions& options) {
  const absl::StatusOr<Target> target = ParseTarget(options.target);
  if (!target.ok()) return Complain(target.status().message(), kExitUsage);
  const RunOptions& run = options.run;
  Absence absence;
  const std::string id = IdOf(*target);
  absl::StatusOr<std::optional<PastCase>> past = std::nullopt;
  if (!id.empty()) past = FindInResults(id, options.file, run.results_dir, absence);

  // The newest result answers at once, and with no device. Else the planner is asked.
  const bool asked = !run.device.empty() || !run.manifest.empty() || !run.backend_library.empty() ||
                     !run.recordings.empty();
  Planned plan;
  if (past.ok() && (asked || !*past || !(*past)->newest)) {
    Console status(stderr, /*quiet=*/false);
    plan = FindInPlan(*target, run, status);
    if (plan.cases.size() > 1) return RefuseSeveral(*target, plan.cases);
    if (id.empty() && !plan.cases.empty()) {
      past = FindInResults(plan.cases[0].info().id(), options.file, run.results_dir, absence);
    } else if (plan.cases.empty() && *past) {
      status.Print("warning: it cannot be planned now: " + plan.end.message(), Color::kYellow);
    } else if (plan.cases.empty()) {
      const bool has_hint =
          absence.nearest.empty() || plan.end.outcome() == v1::RunEnd::OUTCOME_INVALID_REQUEST;
      return Complain(
          absl::StrCat(plan.end.message(),
                       has_hint ? ""
                                : absl::StrCat("\nNo result has that case; did you mean ",
                                               Quoted(absence.nearest), "?")),
          std::max(kExitFailed, OutsideRun(plan.end.exit_code())));
    }
  }
  if (!past.ok()) return Complain(past.status().message(), kExitFailed);

  Console console(stdout, /*quiet=*/true);
  const v1::CaseInfo& info = plan.cases.empty() ? (*past)->info : plan.cases[0].info();
  PrintCase(info, console);
  if (!plan.cases.empty()) PrintPlanned(plan.cases[0], console);
  PrintAbsence(info, absence, console);
  *past ? PrintPast(**past, console) : console.Print("No result here has it");
  return kExitOk;
}

}  // namespace

void AddExplainCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<ExplainOptions>();
  RunOptions& run = options->run;
  CLI::App* command = app.add_subcommand(
      "explain", "Say what a case checks, why it did not run, and how it last ended");
  command->add_option("CASE", options->target, "A case's id")->required();
  command
      ->add_option("--from-file", options->file, "A result. Default: the newest that has the case")
      ->type_name("PATH");
  command->add_option("--results-dir", run.results_dir, "Where to look. Default: ./results")
      ->type_name("DIR");
  command->add_option("--device", run.device, "Plan it for this device")->type_name("NAME");
  command->add_option("--manifest", run.manifest, "Plan it with this manifest")->type_name("PATH");
  command->add_option("--backend-library", run.backend_library, "Plan it with this backend")
      ->type_name("FILE");
  command->add_option("--recording", run.recordings, "Plan it with this recording")
      ->type_name("NAME")
      ->allow_extra_args(false);
  AddServiceFlags(*command, run.server, run.python);
  command->callback([options, &exit_code] { exit_code = Explain(*options); });
}

}  // namespace torchcts
