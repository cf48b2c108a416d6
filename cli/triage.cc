// `torchcts triage DEVICE`
#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <cmath>
#include <map>
#include <memory>

#include "cli/collection.h"
#include "cli/commands.h"
#include "cli/crash_rules.h"
#include "cli/exit_code.h"
#include "cli/summary.h"
#include "cli/triage_files.h"
#include "cli/triage_queue.h"
#include "proto/shared/status.h"
#include "server/manifest/dtypes.h"
#include "server/manifest/manifest.h"
#include "server/plan/crash_rules.h"
#include "server/plan/triage_request.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

struct TriageOptions {
  // Those that `run` has too.
  RunOptions run;
  std::string file;
  std::string nodes_file;
  std::string output_dir;
  std::string timeout = "120";
  int level = kMaxLevel;
  int repeats = 3;
  bool include_crashers = false;
  bool no_run = false;
  bool repros_only = false;
};

// The type of a device such as "cuda:1". It goes into the names of a folder and of classes.
absl::StatusOr<std::string> DeviceType(const std::string& device) {
  const std::string type = device.substr(0, device.find(':'));
  const auto is_plain = [](char c) { return absl::ascii_isalnum(c) || c == '_'; };
  if (!type.empty() && type != "auto" && std::ranges::all_of(type, is_plain)) return type;
  return absl::InvalidArgumentError(absl::StrCat(
      "DEVICE is ", Quoted(device), ", and must name one device, as mps or cuda:1 do"));
}

bool Ended(const v1::RunEnd& end) {
  return end.outcome() == v1::RunEnd::OUTCOME_COMPLETED ||
         end.outcome() == v1::RunEnd::OUTCOME_NOTHING_SELECTED;
}

class TriageCommand {
 public:
  explicit TriageCommand(TriageOptions options) : options_(std::move(options)) {}

  int Run() {
    absl::Status status = ReadInput();
    if (status.ok() && reruns()) status = MakeRunRequest();
    if (status.ok()) status = FillQueue();
    if (status.ok() && queue_->suspects().empty() && queue_->left_out() == 0)
      status = lack_of_result_;
    if (status.ok()) status = PrepareFolder(folder_);
    if (stop_) return OutsideRun(Conclude(*stop_));
    if (!status.ok()) return OutsideRun(RefuseRequest(status));
    if (queue_->left_out() > 0) {
      console_.Print(Plural(queue_->left_out(), "case") + " left out by --level or --dtype");
    }
    if (options_.repros_only) return WriteOnlyScripts();
    if (reruns()) Rerun();
    // With nothing new to say, an earlier triage's files stay.
    const auto was_rerun = [](const Suspect& suspect) { return suspect.rerun.has_value(); };
    if (stop_ && std::ranges::none_of(queue_->suspects(), was_rerun)) {
      return OutsideRun(Conclude(*stop_));
    }
    return Report();
  }

 private:
  bool reruns() const { return !options_.no_run && !options_.repros_only; }

  absl::Status ReadInput() {
    ASSIGN_OR_RETURN(device_, DeviceType(options_.run.device));
    if (double seconds = 0;
        !absl::SimpleAtod(options_.timeout, &seconds) || !std::isfinite(seconds) || seconds <= 0) {
      return absl::InvalidArgumentError(absl::StrCat("--timeout is ", Quoted(options_.timeout),
                                                     ", and must be a number above 0"));
    }
    const fs::path results = options_.run.results_dir;
    folder_ = options_.output_dir.empty() ? results / (device_ + "_triage")
                                          : fs::path(options_.output_dir);
    if (!options_.nodes_file.empty()) {
      ASSIGN_OR_RETURN(targets_, ReadNodesFile(options_.nodes_file));
    }
    const absl::StatusOr<fs::path> file =
        options_.file.empty() ? NewestResultOf(device_, results) : fs::path(options_.file);
    const bool has_other_cases = !targets_.empty() || options_.include_crashers;
    if (absl::IsNotFound(file.status()) && has_other_cases && reruns()) {
      lack_of_result_ = file.status();
      return absl::OkStatus();
    }
    RETURN_IF_ERROR(file.status());
    ASSIGN_OR_RETURN(seed_, ReadSeed(*file, device_));
    return absl::OkStatus();
  }

  absl::Status MakeRunRequest() {
    RunOptions run = options_.run;
    AdoptRunFlags(seed_, run);
    run.trial_timeout = options_.timeout;
    run.level = absl::StrCat(options_.level);
    // Every rerun has a process of its own anyway.
    run.crash_rule_policy = run.adaptive_isolation = "off";
    ASSIGN_OR_RETURN(request_, MakeRequest(run, console_));
    return absl::OkStatus();
  }

  absl::StatusOr<std::vector<v1::PlannedCase>> Plan(v1::RunSpec spec) {
    Planned planned = PlanOnly(std::move(spec), request_.service, console_);
    if (Ended(planned.end)) return std::move(planned.cases);
    stop_ = planned.end;
    return absl::AbortedError(planned.end.message());
  }

  absl::Status FillQueue() {
    std::vector<std::string> dtypes;
    for (const std::string& name :
         options_.run.dtypes.empty() ? seed_.dtypes : options_.run.dtypes) {
      ASSIGN_OR_RETURN(const Dtype* const dtype, ParseDtype(name));
      dtypes.emplace_back(dtype->name);
    }
    queue_.emplace(seed_, options_.level, std::move(dtypes));
    if (targets_.empty()) {
      queue_->AddFailures();
    } else {
      RETURN_IF_ERROR(QueueTargets());
    }
    if (!options_.include_crashers) return absl::OkStatus();
    const EarlierResults earlier = ReadEarlierResults(options_.run.results_dir, device_);
    for (const std::string& warning : earlier.warnings) {
      console_.Print("warning: " + warning, Color::kYellow);
    }
    queue_->AddEarlierCrashes(earlier);
    return QueueKnownCrashers();
  }

  absl::Status QueueTargets() {
    // Only a plan knows all that the start of an id stands for, but it costs a worker's start.
    const auto is_in_seed = [&](const std::string& target) {
      return seed_.places.contains(target.substr(0, target.find('#')));
    };
    if (!reruns() || std::ranges::all_of(targets_, is_in_seed)) return queue_->AddNamed(targets_);
    v1::RunSpec spec = request_.spec;
    spec.mutable_selection()->mutable_targets()->Assign(targets_.begin(), targets_.end());
    ASSIGN_OR_RETURN(const std::vector<v1::PlannedCase> plan, Plan(std::move(spec)));
    return queue_->AddNamed(targets_, plan);
  }

  absl::Status QueueKnownCrashers() {
    ASSIGN_OR_RETURN(const std::string rules, LoadCrashRules());
    ASSIGN_OR_RETURN(const std::vector<CrashRule> packaged, PackagedCrashRules());
    if (rules.empty() && packaged.empty()) return absl::OkStatus();
    if (!reruns()) {
      console_.Print("warning: crash rules are left out, since only a run can match them",
                     Color::kYellow);
      return absl::OkStatus();
    }
    v1::RunSpec spec = request_.spec;
    spec.set_ignore_crash_rules(false);
    spec.set_crash_rules_json(rules);
    ASSIGN_OR_RETURN(const std::vector<v1::PlannedCase> plan, Plan(std::move(spec)));
    queue_->AddKnownCrashers(plan);
    return absl::OkStatus();
  }

  void Rerun() {
    std::vector<Suspect*> waiting;
    for (Suspect& suspect : queue_->suspects()) {
      suspect.why_not_rerun = suspect.case_id.empty() ? "no case here corresponds to this test"
                                                      : "the triage ended before it";
      if (!suspect.case_id.empty()) waiting.push_back(&suspect);
    }
    if (!waiting.empty()) console_.Print("Rerunning " + Plural(std::ssize(waiting), "case"));
    while (!waiting.empty() && !stop_) {
      v1::RunSpec spec = request_.spec;
      spec.mutable_triage()->set_repeats(options_.repeats);
      std::map<std::string, Suspect*> by_id;
      for (Suspect* suspect : FillRun(seed_, waiting, spec)) by_id[suspect->case_id] = suspect;
      RerunSome(spec, by_id);
    }
  }

  void RerunSome(const v1::RunSpec& spec, const std::map<std::string, Suspect*>& suspects) {
    ServiceOptions service = request_.service;
    service.workers = std::min(service.workers, static_cast<int>(suspects.size()));
    const Collected collected =
        RunAndCollect(spec, service, console_, [&](const v1::CaseResult& result) {
          const auto found = suspects.find(result.id());
          if (found == suspects.end()) return;
          found->second->rerun = result;
          Show(*found->second);
        });
    if (!collected.pytorch_version.empty()) pytorch_version_ = collected.pytorch_version;
    if (!Ended(collected.end)) stop_ = collected.end;
    for (const auto& [id, suspect] : suspects) {
      if (const auto held = collected.not_run.find(id); held != collected.not_run.end()) {
        suspect->reason = held->second;
        suspect->why_not_rerun = "the plan now leaves it out: " + held->second;
      } else if (!suspect->rerun && !stop_) {
        suspect->why_not_rerun = "this manifest and PyTorch have no such case";
      }
    }
  }

  void Show(const Suspect& suspect) {
    const Verdict verdict = Judge(suspect, device_, seed_.failed_probes);
    console_.Print(
        absl::StrCat(verdict.behaviour, " ", TrialName(suspect.record.id, suspect.trial)),
        verdict.failure ? Color::kRed : Color::kNone);
    if (verdict.class_name.empty()) return;
    console_.Print(
        absl::StrCat("  ", verdict.class_name, verdict.note.empty() ? "" : ": ", verdict.note));
  }

  int WriteOnlyScripts() {
    const std::vector<Suspect>& suspects = queue_->suspects();
    const absl::StatusOr<int> written = WriteScripts(suspects, folder_);
    if (!written.ok()) return Complain(written.status().message(), kExitInternal);
    const auto failures = std::ranges::count_if(
        suspects, [](const Suspect& suspect) { return suspect.record.failure.has_value(); });
    if (*written == 0 && failures > 0) {
      return Complain(absl::StrCat("no failure in ", seed_.file.string(),
                                   " has a script; `torchcts run` records them"),
                      kExitFailed);
    }
    console_.Print(absl::StrCat("Wrote ", Plural(*written, "script"), " for ",
                                Plural(failures, "failure"), " into ",
                                (folder_ / kScriptFolder).string()));
    return kExitOk;
  }

  int Report() {
    Triage triage = {.device = device_,
                     .result_file = seed_.file,
                     .pytorch_version = pytorch_version_,
                     .complete = !stop_};
    int failures = 0;
    for (const Suspect& suspect : queue_->suspects()) {
      if (!suspect.rerun && !stop_) Show(suspect);
      triage.entries.push_back({&suspect, Judge(suspect, device_, seed_.failed_probes)});
      failures += triage.entries.back().verdict.failure.has_value();
    }
    absl::Status status = WriteScripts(queue_->suspects(), folder_).status();
    status.Update(WriteTriage(triage, folder_));
    if (!status.ok()) return Complain(status.message(), kExitInternal);
    console_.Print(
        absl::StrCat("Saved as ", (folder_ / kTriageMarkdown).string(), " and ", kTriageJson));
    console_.Print(absl::StrCat(Plural(failures, "failure"), "; cases: ", CountBehaviours(triage)),
                   Color::kBold);
    if (stop_) return OutsideRun(Conclude(*stop_));
    return failures > 0 ? kExitFailed : kExitOk;
  }

  const TriageOptions options_;
  Console console_{stdout, /*quiet=*/false};
  std::string device_;
  fs::path folder_;
  std::vector<std::string> targets_;
  TriageSeed seed_;
  // No error while there are other cases to look at.
  absl::Status lack_of_result_;
  std::optional<TriageQueue> queue_;
  Request request_;
  std::string pytorch_version_;
  // The end of a run that did not do its job.
  std::optional<v1::RunEnd> stop_;
};

}  // namespace

void AddTriageCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<TriageOptions>();
  RunOptions& run = options->run;
  CLI::App* command = app.add_subcommand(
      "triage", "Rerun failures, and tell steady from flaky from order-dependent");
  const auto add = [&](const char* name, const char* type, auto& target, const char* help) {
    return command->add_option(name, target, help)->type_name(type);
  };
  add("device", "DEVICE", run.device, "Such as mps or cuda:1")->required();
  add("--from-file", "PATH", options->file,
      "A result, ours or TorchCTS's. Default: the device's newest *_latest.json");
  add("--nodes-file", "PATH", options->nodes_file,
      "The cases to look at, one id a line. Default: the result's failures");
  command->add_flag("--include-crashers", options->include_crashers,
                    "Add the cases of crash rules, of earlier crashes and of the run log");
  add("--level", "N", options->level, "Only levels 1 to N. Default: 8")
      ->check(CLI::Range(1, kMaxLevel).description(""));
  add("--dtype", "NAME", run.dtypes, "Only this dtype, claimed whatever the manifest says")
      ->allow_extra_args(false);
  add("--timeout", "SECONDS", options->timeout, "The limit on one trial. Default: 120");
  add("--repeats", "N", options->repeats, "How often each case runs alone. Default: 3")
      ->check(CLI::Range(1, kMaxTriageRepeats).description(""));
  command->add_flag("--no-run", options->no_run, "Only classify what the result says");
  command->add_flag("--repros-only", options->repros_only, "Only write the standalone scripts");
  add("--output-dir", "DIR", options->output_dir, "Default: DEVICE_triage in --results-dir");
  add("--results-dir", "DIR", run.results_dir, "Where to look. Default: ./results");
  add("--manifest", "PATH", run.manifest,
      "Default: manifest.py, manifest.json or pyproject.toml in this folder");
  add("--backend-library", "FILE", run.backend_library,
      "A shared library that registers the backend");
  AddServiceFlags(*command, run.server, run.python);
  for (CLI::Option* flag :
       {add("--stored-manifest", "NAME[@VERSION]", run.stored_manifest, "As for run"),
        add("--backend-wheel", "FILE", run.backend_wheel, "As for run"),
        add("--require", "KEY=VALUE", run.require, "As for run")->allow_extra_args(false),
        add("--worker-wait", "SECONDS", run.worker_wait, "As for run")}) {
    flag->group("WITH --server");
  }
  command->callback([options, &exit_code] { exit_code = TriageCommand(*options).Run(); });
}

}  // namespace torchcts
