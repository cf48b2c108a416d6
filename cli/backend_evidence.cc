// `coverage collect-backend-evidence`: runs the cases behind a device's gates, and keeps the
// verdicts.
#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/time/clock.h>
#include <sys/utsname.h>

#include <CLI/CLI.hpp>
#include <memory>
#include <set>

#include "cli/collection.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/inventory.h"
#include "cli/manifest_file/manifest_file.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/coverage/evidence_store.h"
#include "server/coverage/exclusions.h"
#include "server/manifest/manifest.h"
#include "server/manifest/names.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

struct EvidenceOptions {
  std::string store;
  ServiceOptions service = {.worker = {.device = "cuda"}};
  std::vector<std::string> gates;
  std::vector<std::string> surfaces;
  std::vector<std::string> modifications;
  bool no_oracles = false;
  bool run_pending = false;
  bool require_results = false;
  bool fail_on_failure = false;
};

// An overload, and the gate under which it is kept.
using Chosen = std::vector<std::pair<const v1::Overload*, std::string>>;

absl::Status CheckLabels(const EvidenceOptions& options) {
  constexpr size_t kShortestTellingName = 4;
  const std::string host = HostName();
  for (const std::string& label : options.modifications) {
    const bool names_host =
        host.size() >= kShortestTellingName && absl::StrContainsIgnoreCase(label, host);
    if (!HasPath(label) && !names_host) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--runtime-modification ", Quoted(label),
                     " has a path or this host's name in it; the "
                     "store is for sharing, so give a plain label such as \"patched-cudnn\""));
  }
  return absl::OkStatus();
}

// The device's gates that were asked for.
absl::StatusOr<std::vector<std::string>> ChooseGates(const EvidenceOptions& options,
                                                     const v1::DeviceInfo& device) {
  std::set<std::string> asked;
  for (const std::string& flag : options.gates) {
    for (const std::string_view word : absl::StrSplit(flag, '+')) {
      asked.insert(absl::StrReplaceAll(absl::AsciiStrToLower(absl::StripAsciiWhitespace(word)),
                                       {{"-", "_"}}));
    }
  }
  std::vector<std::string_view> known = {"cuda", "rocm",        "mps",    "xpu",
                                         "xla",  "privateuse1", "fbgemm", "cpu_build",
                                         "cpu",  "quantized",   "any",    "all"};
  known.insert(known.end(), device.gates().begin(), device.gates().end());
  for (const std::string& gate : asked) {
    if (Contains(known, gate)) continue;
    return absl::InvalidArgumentError(absl::StrCat("--backend-gate: there is no gate ",
                                                   Quoted(gate), "; ", SuggestName(gate, known)));
  }
  const bool on_cpu = device.device_name() == "cpu";
  const bool all = asked.empty() || asked.contains("all") || asked.contains("any") ||
                   (on_cpu && (asked.contains("cpu") || asked.contains("quantized")));
  std::vector<std::string> gates(device.gates().begin(), device.gates().end());
  std::erase_if(gates, [&](const std::string& gate) { return !all && !asked.contains(gate); });
  if (!gates.empty()) return gates;
  return absl::InvalidArgumentError(absl::StrCat("--backend-gate names no gate of the device ",
                                                 device.device_name(), ", which has ",
                                                 absl::StrJoin(device.gates(), " and ")));
}

absl::StatusOr<Chosen> Choose(const EvidenceOptions& options, const Inventory& inventory) {
  ASSIGN_OR_RETURN(const std::vector<std::string> gates, ChooseGates(options, inventory.device));
  std::set<std::string> wanted;
  for (const std::string& name : options.surfaces) wanted.insert(OverloadName(name));
  Chosen chosen;
  std::vector<v1::Overload> gated;
  for (const v1::Overload& overload : inventory.overloads) {
    const std::vector<std::string> own = absl::StrSplit(overload.gate(), '+');
    const auto gate = std::ranges::find_first_of(own, gates);
    if (gate == own.end()) continue;
    gated.push_back(overload);
    if (options.surfaces.empty() || wanted.erase(overload.name()) > 0)
      chosen.emplace_back(&overload, *gate);
  }
  const std::string behind = absl::StrCat(" behind the gate ", absl::StrJoin(gates, "+"));
  if (!wanted.empty()) {
    return absl::InvalidArgumentError(absl::StrCat("--surface ", Quoted(*wanted.begin()), " is not",
                                                   behind, "; ",
                                                   SuggestOverload(*wanted.begin(), gated)));
  }
  if (chosen.empty()) return absl::InvalidArgumentError("no overload is" + behind);
  return chosen;
}

// It holds no message, since a backend's words may have paths in them.
json VerdictOf(const v1::Overload& overload, const Collected& run) {
  json cases = json::object();
  json ok;
  int trials = 0;
  for (const std::string& id : overload.scripts()) {
    const auto result = run.results.find(id);
    if (result == run.results.end()) {
      if (const auto held = run.not_run.find(id); held != run.not_run.end())
        cases[id] = held->second;
      continue;
    }
    const std::string status(StatusName(result->second.status()));
    trials += result->second.trials();
    cases[id] = status == "SKIP" ? result->second.skip_reason()
                : IsFailure(status)
                    ? absl::StrCat(status, " ", MainFailure(result->second).symptom())
                    : status;
    if (status != "SKIP") ok = status == "PASS" && ok != false;
  }
  return {{"ok", ok}, {"cases", cases}, {"trials", trials}};
}

json SourceOf(const EvidenceOptions& options, const v1::DeviceInfo& device) {
  utsname system = {};
  uname(&system);
  // A lab does not tell its workers' systems.
  const auto own = [&](const char* fact) {
    return options.service.server.empty() ? json(fact) : json();
  };
  std::set<std::string> labels;
  for (const std::string& label : options.modifications) labels.insert(ValidUtf8(label));
  return {
      {"architecture", own(system.machine)},
      {"operating_system", own(system.sysname)},
      {"collected_at", absl::FormatTime("%Y-%m-%dT%H:%M:%SZ", absl::Now(), absl::UTCTimeZone())},
      {"device_capabilities",
       {{"hardware", device.hardware_name().empty() ? device.cpu_model() : device.hardware_name()},
        {"device_count", device.device_count()},
        {"memory_gb", static_cast<int>(device.device_memory_gb())}}},
      {"python_version", device.python_version()},
      {"pytorch_version", device.pytorch_version()},
      {"requested_device", device.device_name()},
      {"runtime_modifications", labels},
      {"torch_build",
       {{"executor_build", device.executor_build()},
        {"backend_import", device.backend_import()},
        {"backend_build", device.backend_build()}}},
      {"torchcts_version", kVersion}};
}

int Keep(const EvidenceOptions& options, const Inventory& inventory, const Chosen& chosen,
         const Collected& run, Console& console) {
  Evidence evidence = {.source = SourceOf(options, inventory.device)};
  int64_t passed = 0, failed = 0;
  for (const auto& [overload, gate] : chosen) {
    const json verdict = VerdictOf(*overload, run);
    passed += verdict["ok"] == true;
    failed += verdict["ok"] == false;
    evidence.contracts[absl::StrReplaceAll(gate, {{"_", "-"}})][overload->name()] = {
        {"schema", overload->schema()},
        {"reference", overload->reference().empty() ? "cpu" : overload->reference()},
        {"oracle_result", verdict}};
  }
  const absl::StatusOr<std::string> source = AppendEvidence(options.store, std::move(evidence));
  if (!source.ok()) return Complain(source.status().message(), kExitFailed);
  const int64_t idle = std::ssize(chosen) - passed - failed;
  console.Print(absl::StrCat(Plural(std::ssize(chosen), "overload"), ": ", passed, " passed, ",
                             failed, " failed, ", idle, " not run."));
  console.Print(source->empty() ? absl::StrCat(options.store, " has these results already.")
                                : absl::StrCat("Added ", *source, " to ", options.store));
  if (options.require_results && failed + idle > 0) {
    return Complain(
        absl::StrCat(
            "--require-oracle-results: not every overload passed",
            idle > 0 && !options.run_pending ? "; --run-pending-candidates runs more" : ""),
        kExitFailed);
  }
  return options.fail_on_failure && failed > 0 ? kExitFailed : kExitOk;
}

absl::Status TakeBackendFromManifest(WorkerOptions& worker) {
  if (!worker.backend_import.empty() || worker.device == "cpu") return absl::OkStatus();
  ASSIGN_OR_RETURN(const ManifestFile file, LoadManifestFile({.python = worker.python}));
  ASSIGN_OR_RETURN(const Manifest manifest, ParseManifest(file.json));
  worker.backend_import = manifest.backend_import;
  return absl::OkStatus();
}

int CollectEvidence(EvidenceOptions options) {
  WorkerOptions& worker = options.service.worker;
  absl::Status status = CheckLabels(options);
  if (status.ok()) status = TakeBackendFromManifest(worker);
  if (!status.ok()) return Complain(status.message(), kExitUsage);
  status = CheckEvidenceStore(options.store);
  if (!status.ok()) return Complain(status.message(), kExitFailed);

  v1::RunSpec spec = SpecClaimingAll(worker);
  // Only the Python host knows the hardware's name, and any import gets that host.
  if (worker.backend_import.empty()) worker.backend_import = "torch";
  Console console(stdout, /*quiet=*/false);
  const Inventory inventory = TakeInventory(spec, options.service, console);
  if (inventory.end.exit_code() != kExitOk) return OutsideRun(Conclude(inventory.end));
  const absl::StatusOr<Chosen> chosen = Choose(options, inventory);
  if (!chosen.ok()) return Complain(chosen.status().message(), kExitUsage);

  for (const auto& [overload, gate] : *chosen) {
    if (options.run_pending || std::ranges::count(overload->proven_gates(), gate) > 0)
      spec.mutable_selection()->mutable_targets()->MergeFrom(overload->scripts());
  }
  Collected run;
  if (!options.no_oracles && !spec.selection().targets().empty()) {
    spec.set_run_pending(options.run_pending);
    run = RunAndCollect(spec, options.service, console);
    if (!run.is_whole) return OutsideRun(Conclude(run.end));
  }
  return Keep(options, inventory, *chosen, run, console);
}

}  // namespace

void AddBackendEvidenceCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<EvidenceOptions>();
  CLI::App* command =
      app.add_subcommand("collect-backend-evidence",
                         "Run a device's vendor-specific overloads, and keep the verdicts");
  const auto add_list = [&](const char* flag, const char* type, auto& target, const char* help) {
    command->add_option(flag, target, help)->type_name(type)->allow_extra_args(false);
  };
  WorkerOptions& worker = options->service.worker;
  command->add_option("--store", options->store, "The folder, usually evidence/backends")
      ->type_name("PATH")
      ->required()
      ->check([](const std::string& path) { return path.empty() ? "it is empty" : ""; });
  command->add_option("--device", worker.device, "Default: cuda")->type_name("NAME");
  command
      ->add_option("--backend-import", worker.backend_import,
                   "The module that registers the device. Default: the manifest's")
      ->type_name("MODULE");
  add_list("--backend-gate", "GATE", options->gates,
           "As in cuda+rocm. Repeatable. Default: all of the device's");
  add_list("--surface", "OVERLOAD", options->surfaces, "Only this overload. Repeatable");
  add_list("--runtime-modification", "LABEL", options->modifications,
           "Record that the runtime was changed in this way. Repeatable");
  command->add_flag("--no-run-oracles", options->no_oracles,
                    "Record only the environment and the schemas");
  command->add_flag("--run-pending-candidates", options->run_pending,
                    "Also run the cases that have not yet passed on real hardware");
  command->add_flag("--require-oracle-results", options->require_results,
                    "Fail unless every chosen overload passes");
  command->add_flag("--fail-on-oracle-failure", options->fail_on_failure,
                    "Fail if a chosen overload fails");
  AddServiceFlags(*command, options->service.server, worker.python);
  command->callback([options, &exit_code] { exit_code = CollectEvidence(*options); });
}

}  // namespace torchcts
