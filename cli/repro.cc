#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "cli/collection.h"
#include "cli/commands.h"
#include "cli/compare/run_outcomes.h"
#include "cli/exit_code.h"
#include "cli/lab_command.h"
#include "cli/run_options.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/names.h"
#include "server/report/draft_file.h"
#include "server/report/failure_text.h"
#include "server/report/history.h"
#include "server/report/result_reader.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

struct ReproOptions {
  // "ID" or "ID#TRIAL".
  std::string target;
  std::string output;
  std::string file;
  std::string run_id;
  // Only the flags that a rerun takes are set.
  RunOptions run;
};

// What a run kept of the case.
struct Kept {
  std::string device;
  // Empty if it has no result.
  std::string status;
  v1::Failure failure;
  v1::Selection selection;
  // For a lab's run.
  std::optional<v1::RunSpec> spec;
};

absl::StatusOr<Kept> FromFile(const ReproOptions& options, const std::string& id) {
  std::filesystem::path path = options.file;
  if (path.empty()) {
    ASSIGN_OR_RETURN(path, NewestLatestFile(options.run.results_dir));
  }
  Kept kept;
  const auto keep = [&](const std::string& found, const nlohmann::json& fields) {
    if (found != id) return;
    const CaseRecord record = ResultRecord(id, fields);
    kept.status = record.status;
    kept.failure = record.failure.value_or(v1::Failure());
  };
  ASSIGN_OR_RETURN(const ResultFile file,
                   ReadResultFile(path, {.result = keep, .wanted = [&](const auto& other) {
                                           return other == id;
                                         }}));
  kept.device = TextField(file.metadata, "device_name");
  kept.selection = SelectionOf(file.metadata).value_or(v1::Selection());
  return kept;
}

class CaseWatcher final : public RunObserver {
 public:
  CaseWatcher(const std::string& id, Kept& kept) : id_(id), kept_(kept) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time /*now*/) override {
    for (const v1::CaseResult& result : event.results().results()) {
      if (result.id() != id_) continue;
      kept_.status = StatusName(result.status());
      kept_.failure = MainFailure(result);
    }
    return absl::OkStatus();
  }

 private:
  const std::string& id_;
  Kept& kept_;
};

absl::StatusOr<Kept> FromLab(const ReproOptions& options, const std::string& id, Console& console) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Lab> lab, OpenLab(options.run.server));
  v1::GetRunRequest query;
  query.set_run_id(options.run_id);
  ASSIGN_OR_RETURN(const auto found, lab->Ask<v1::GetRunResponse>(query));
  Kept kept = {.spec = found.spec()};
  CaseWatcher watcher(id, kept);
  v1::WatchRunRequest watch;
  watch.set_run_id(options.run_id);
  watch.set_brief(true);
  RETURN_IF_ERROR(Follow(watch, options.run.server, console, watcher).status());
  return kept;
}

// Runs the one trial again, with more time for shrinking it.
absl::StatusOr<v1::Failure> Rerun(const ReproOptions& options, const Kept& kept,
                                  const std::string& id, const std::string& trial,
                                  Console& console) {
  RunOptions run = options.run;
  run.device = kept.device;
  run.targets = {trial.empty() ? id : absl::StrCat(id, "#", trial)};
  run.adaptive_isolation = "off";
  run.recordings.assign(kept.selection.recordings().begin(), kept.selection.recordings().end());
  if (run.dtypes.empty())
    run.dtypes.assign(kept.selection.dtypes().begin(), kept.selection.dtypes().end());
  if (kept.spec) run.manifest.clear();
  ASSIGN_OR_RETURN(Request request, MakeRequest(run, console));
  if (kept.spec) {
    v1::RunSpec spec = *kept.spec;
    *spec.mutable_selection()->mutable_targets() = request.spec.selection().targets();
    spec.set_shrink_seconds(request.spec.shrink_seconds());
    request.spec = std::move(spec);
  }
  const Collected again = RunAndCollect(request.spec, request.service, console);
  const auto result = again.results.find(id);
  if (result == again.results.end()) return absl::UnavailableError(again.end.message());
  if (!IsFailure(StatusName(result->second.status())))
    return absl::NotFoundError("it does not fail now, alone in a new process");
  return MainFailure(result->second);
}

absl::StatusOr<std::string> FindScript(const ReproOptions& options, Console& console) {
  const std::pair<std::string, std::string> parts =
      absl::StrSplit(options.target, absl::MaxSplits('#', 1));
  const auto& [id, trial] = parts;
  ASSIGN_OR_RETURN(const Kept kept,
                   options.run_id.empty() ? FromFile(options, id) : FromLab(options, id, console));
  if (!IsFailure(kept.status) || kept.status.empty()) {
    return absl::NotFoundError(
        absl::StrCat(Quoted(id),
                     " is not among that run's failures; give a case's whole id, as the report has "
                     "it, or choose another run with --from-file or --run"));
  }
  const bool other_trial = !trial.empty() && trial != kept.failure.trial();
  v1::Diagnosis diagnosis = other_trial ? v1::Diagnosis() : kept.failure.diagnosis();
  if (other_trial || (!diagnosis.complete() && options.run.shrink_time != "0")) {
    console.Print("The run left this failure unshrunk, so it is run again.");
    const absl::StatusOr<v1::Failure> again =
        Rerun(options, kept, id, other_trial ? trial : kept.failure.trial(), console);
    if (!again.ok() && diagnosis.script().empty()) return again.status();
    if (!again.ok()) {
      console.Print(absl::StrCat("warning: ", again.status().message(),
                                 "; the script is the one that the run kept"),
                    Color::kYellow);
    } else if (!again->diagnosis().script().empty()) {
      diagnosis = again->diagnosis();
    }
  }
  if (!diagnosis.script().empty()) return diagnosis.script();
  const std::string words[] = {"torchcts", "run", options.target};
  return absl::NotFoundError(absl::StrCat(
      "no single call shows this failure, and it has no authored script; `", ShellCommand(words),
      "` reruns it, and `torchcts triage` looks for an earlier cause"));
}

int Repro(const ReproOptions& options) {
  if (!options.run_id.empty() && options.run.server.empty())
    return Complain("--run is for a lab; give --server, or set TORCHCTS_SERVER", kExitUsage);
  if (!options.output.empty() && !IsReplaceable(options.output))
    return Complain(options.output + " is not a plain file; give -o another, or none", kExitFailed);
  Console console(stderr, /*quiet=*/true);
  const absl::StatusOr<std::string> script = FindScript(options, console);
  if (!script.ok()) return Complain(script.status().message(), kExitFailed);
  if (options.output.empty()) {
    std::cout << TerminalSafe(*script);
    return kExitOk;
  }
  const absl::Status saved = WriteFile(options.output, *script);
  if (!saved.ok()) return Complain(saved.message(), kExitFailed);
  console.Print("Saved as " + options.output);
  return kExitOk;
}

}  // namespace

void AddReproCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<ReproOptions>();
  options->run.shrink_time = "60";
  CLI::App* command =
      app.add_subcommand("repro", "Write a short Python script that shows a failure");
  command->add_option("case", options->target, "A failed case's id, or ID#TRIAL")
      ->type_name("ID")
      ->required();
  const auto add = [&](const char* names, const char* type, std::string& target, const char* help) {
    return command->add_option(names, target, help)->type_name(type);
  };
  add("-o,--output", "FILE", options->output, "Default: standard output");
  add("--results-dir", "DIR", options->run.results_dir, "Where to look. Default: ./results");
  add("--from-file", "PATH", options->file, "A result. Default: the newest *_latest.json")
      ->excludes(add("--run", "RUN", options->run_id, "A run of the lab at --server"));
  add("--shrink-time", "SECONDS", *options->run.shrink_time,
      "For a failure that the run left unshrunk, and that is run again. 0: never. Default: 60");
  add("--manifest", "PATH", options->run.manifest, "For running it again");
  add("--backend-library", "FILE", options->run.backend_library, "For running it again");
  AddServiceFlags(*command, options->run.server, options->run.python);
  command->callback([options, &exit_code] { exit_code = Repro(*options); });
}

}  // namespace torchcts
