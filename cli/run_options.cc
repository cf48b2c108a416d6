#include "cli/run_options.h"

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <iostream>
#include <limits>
#include <thread>

#include "cli/crash_rules.h"
#include "cli/custom_code.h"
#include "cli/exit_code.h"
#include "cli/lab_command.h"
#include "cli/last_failed.h"
#include "cli/manifest_file/manifest_file.h"
#include "cli/manifests.h"
#include "cli/recordings.h"
#include "proto/shared/digest.h"
#include "proto/shared/key_value.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "server/manifest/manifest.h"
#include "server/manifest/names.h"
#include "server/report/rerun_flags.h"

namespace torchcts {
namespace {

constexpr int kMaxWorkers = 256;
// In the order of v1::MemoryMode.
constexpr std::string_view kMemoryModes[] = {"balanced", "conservative", "performance"};

absl::Status BadValue(std::string_view flag, std::string_view text, std::string_view allowed) {
  return absl::InvalidArgumentError(
      absl::StrCat(flag, " is ", Quoted(text), ", and must be ", allowed));
}

absl::StatusOr<int> Whole(std::string_view flag, std::string_view text, int least, int most) {
  int value = 0;
  if (absl::SimpleAtoi(text, &value) && value >= least && value <= most) return value;
  return BadValue(flag, text, absl::StrCat("a whole number from ", least, " to ", most));
}

// 0 for a flag that was not given.
absl::StatusOr<double> Positive(std::string_view flag, const std::optional<std::string>& text) {
  double value = 0;
  if (!text || (absl::SimpleAtod(*text, &value) && std::isfinite(value) && value > 0)) return value;
  return BadValue(flag, *text, "a number above 0");
}

// 0 for a flag that was not given.
absl::StatusOr<double> Seconds(std::string_view flag, const std::optional<std::string>& text) {
  if (!text) return 0;
  absl::Duration time;
  if (absl::ParseDuration(absl::AsciiStrToLower(*text), &time) && time > absl::ZeroDuration() &&
      time < absl::InfiniteDuration()) {
    return absl::ToDoubleSeconds(time);
  }
  return BadValue(flag, *text, "a time above 0 with its unit, such as 90s, 5m or 1h30m");
}

// Its place among `names`.
absl::StatusOr<int> Choice(std::string_view flag, std::string_view text, Names names) {
  for (int i = 0; i < std::ssize(names); ++i) {
    if (absl::EqualsIgnoreCase(text, names[i])) return i;
  }
  return BadValue(flag, text, absl::StrJoin(names, " or "));
}

absl::StatusOr<bool> IsOff(std::string_view flag, std::string_view text, std::string_view on) {
  const std::string_view names[] = {on, "off"};
  ASSIGN_OR_RETURN(const int choice, Choice(flag, text, names));
  return choice == 1;
}

absl::Status SetLevels(const RunOptions& options, v1::Selection& selection) {
  const auto set = [&](v1::Selection::LevelMode mode, int least, int most) {
    selection.set_level_mode(mode);
    selection.set_min_level(least);
    selection.set_max_level(most);
  };
  const bool given[] = {options.level.has_value(), options.level_exact.has_value(),
                        options.level_range.has_value()};
  if (std::ranges::count(given, true) > 1) {
    return absl::InvalidArgumentError("give only one of --level, --level-exact and --level-range");
  }
  if (options.level) {
    ASSIGN_OR_RETURN(const int level, Whole("--level", *options.level, 1, kMaxLevel));
    set(v1::Selection::LEVEL_MODE_CUMULATIVE, 1, level);
  } else if (options.level_exact) {
    ASSIGN_OR_RETURN(const int level, Whole("--level-exact", *options.level_exact, 1, kMaxLevel));
    set(v1::Selection::LEVEL_MODE_EXACT, level, level);
  } else if (options.level_range) {
    const std::vector<std::string> ends =
        absl::StrSplit(*options.level_range, absl::ByAnyChar(":-"));
    const int least = Whole("", ends.front(), 1, kMaxLevel).value_or(0);
    const int most = Whole("", ends.back(), 1, kMaxLevel).value_or(0);
    if (ends.size() != 2 || least == 0 || most < least) {
      return BadValue("--level-range", *options.level_range,
                      absl::StrCat("A:B or A-B, with 1 <= A <= B <= ", kMaxLevel));
    }
    set(v1::Selection::LEVEL_MODE_RANGE, least, most);
  }
  return absl::OkStatus();
}

absl::StatusOr<v1::RunSpec> MakeSpec(const RunOptions& options) {
  v1::RunSpec spec;
  if (options.collect_only) spec.set_mode(v1::RunSpec::MODE_COLLECT);
  if (options.show_skips) spec.set_mode(v1::RunSpec::MODE_SHOW_SKIPS);
  if (options.audit_crash_rules) spec.set_mode(v1::RunSpec::MODE_COLLECT);
  // As the flag's default, "auto" leaves the word to the manifest.
  if (options.device != "auto") spec.set_device(ValidUtf8(options.device));
  if (options.validation) spec.set_device("cpu");
  spec.set_validation(options.validation);
  spec.set_compile_backend(ValidUtf8(options.compile_backend));
  spec.set_no_fallback(options.no_fallback);
  spec.set_run_pending(options.run_pending);
  spec.set_executor_per_case(options.executor_per_case);
  spec.set_show_traceback(options.show_traceback || options.traceback_style == "long" ||
                          options.traceback_style == "native");

  v1::Selection& selection = *spec.mutable_selection();
  for (const std::string& target : options.targets) selection.add_targets(ValidUtf8(target));
  for (const std::string& target : options.deselect) selection.add_deselect(ValidUtf8(target));
  for (const std::string& dtype : options.dtypes) selection.add_dtypes(ValidUtf8(dtype));
  for (const std::string& name : options.recordings) selection.add_recordings(ValidUtf8(name));
  selection.set_keyword(ValidUtf8(options.keyword));
  selection.set_suite(ValidUtf8(options.suite));
  RETURN_IF_ERROR(SetLevels(options, selection));
  RETURN_IF_ERROR(SelectPathShapes(options.path_shapes, selection));

  ASSIGN_OR_RETURN(const int max_failures, Whole("--maxfail", options.max_failures.value_or("0"), 0,
                                                 std::numeric_limits<int>::max()));
  spec.set_max_failures(options.exit_first ? 1 : max_failures);
  ASSIGN_OR_RETURN(const double budget, Seconds("--budget", options.budget));
  spec.set_budget_seconds(budget);
  ASSIGN_OR_RETURN(const double timeout, Positive("--subprocess-timeout", options.trial_timeout));
  spec.set_trial_timeout_seconds(timeout);
  if (options.shrink_time) {
    double seconds = 0;
    if (!absl::SimpleAtod(*options.shrink_time, &seconds) || !(seconds >= 0 && seconds <= 3600))
      return BadValue("--shrink-time", *options.shrink_time, "a number from 0 to 3600");
    spec.set_shrink_seconds(seconds);
  }
  ASSIGN_OR_RETURN(const double size, Positive("--max-tensor-size", options.max_tensor_size));
  spec.set_max_tensor_size_mb(size);
  ASSIGN_OR_RETURN(const double memory, Positive("--max-device-memory", options.max_device_memory));
  spec.set_max_device_memory_mb(memory);
  ASSIGN_OR_RETURN(const int mode, Choice("--memory-mode", options.memory_mode, kMemoryModes));
  spec.set_memory_mode(static_cast<v1::MemoryMode>(mode));
  return spec;
}

// For a request that knows its device.
absl::Status SetIsolation(const RunOptions& options, Console& console, Request& request) {
  v1::RunSpec& spec = request.spec;
  ASSIGN_OR_RETURN(const bool no_rules,
                   IsOff("--known-segfault-policy", options.crash_rule_policy, "isolate"));
  ASSIGN_OR_RETURN(const bool no_history,
                   IsOff("--adaptive-isolation", options.adaptive_isolation, "auto"));
  spec.set_ignore_crash_rules(no_rules && !options.audit_crash_rules);
  if (!spec.ignore_crash_rules()) {
    ASSIGN_OR_RETURN(*spec.mutable_crash_rules_json(), LoadCrashRules());
  }
  request.earlier.enabled = !no_history;
  if (no_history || spec.mode() != v1::RunSpec::MODE_UNSPECIFIED) return absl::OkStatus();
  request.earlier = ReadEarlierResults(options.results_dir, request.service.worker.device);
  for (const std::string& warning : request.earlier.warnings) {
    console.Print("warning: " + warning, Color::kYellow);
  }
  for (const auto& [crash, rejection] : request.earlier.findings) {
    if (rejection.empty()) *spec.add_earlier_crashes() = crash;
  }
  return absl::OkStatus();
}

absl::Status SetLabFields(const RunOptions& options, v1::RunSpec& spec) {
  const std::pair<const char*, bool> given[] = {
      {"--stored-manifest", !options.stored_manifest.empty()},
      {"--backend-wheel", !options.backend_wheel.empty()},
      {"--require", !options.require.empty()},
      {"--priority", options.priority.has_value()},
      {"--worker-wait", options.worker_wait.has_value()},
      {"--request-id", !options.request_id.empty()}};
  for (const auto& [flag, is_given] : given) {
    if (!is_given || !options.server.empty()) continue;
    return absl::InvalidArgumentError(
        absl::StrCat(flag, " is for a lab; give --server, or set TORCHCTS_SERVER"));
  }
  ASSIGN_OR_RETURN(const int priority,
                   Whole("--priority", options.priority.value_or("0"), -100, 100));
  spec.set_priority(priority);
  ASSIGN_OR_RETURN(const double wait, Positive("--worker-wait", options.worker_wait));
  spec.set_worker_wait_seconds(wait);
  ASSIGN_OR_RETURN(const auto require, ParseKeyValues("--require", options.require));
  spec.mutable_require()->insert(require.begin(), require.end());
  if (options.backend_wheel.empty()) return absl::OkStatus();
  v1::Wheel& wheel = *spec.mutable_backend_wheel();
  wheel.set_file_name(ValidUtf8(std::filesystem::path(options.backend_wheel).filename().string()));
  ASSIGN_OR_RETURN(*wheel.mutable_sha256(), Sha256OfFile(options.backend_wheel));
  return absl::OkStatus();
}

absl::StatusOr<int> CountWorkers(const RunOptions& options, const Request& request) {
  if (options.workers == "auto" || options.workers == "logical") {
    return std::clamp(static_cast<int>(std::thread::hardware_concurrency()), 1, kMaxWorkers);
  }
  if (options.workers) {
    const absl::StatusOr<int> count = Whole("-n", *options.workers, 0, kMaxWorkers);
    // For pytest, 0 means "not in parallel".
    if (count.ok()) return std::max(*count, 1);
    return absl::InvalidArgumentError(absl::StrCat(count.status().message(), ", or auto"));
  }
  // A second worker would run on past the failure that was to stop the run.
  if (request.service.worker.device != "cpu" || request.spec.max_failures() > 0 ||
      request.spec.mode() != v1::RunSpec::MODE_UNSPECIFIED) {
    return 1;
  }
  const auto is_one_case = [](std::string_view target) {
    return std::ranges::count(target, '/') >= 3 && !target.ends_with('/');
  };
  const auto& targets = request.spec.selection().targets();
  const bool listed = !targets.empty() && std::ranges::all_of(targets, is_one_case);
  return listed ? std::min(DefaultCpuWorkers(), targets.size()) : DefaultCpuWorkers();
}

// What the spec does not keep comes from `options`.
std::vector<std::string> RerunFlags(const RunOptions& options, const v1::RunSpec& spec) {
  const std::pair<const char*, std::string> values[] = {
      {"--python", options.python},
      {"--manifest", options.manifest},
      {"--backend-library", options.backend_library},
      {"--server", options.server}};
  std::vector<std::string> flags;
  for (const auto& [flag, value] : values) {
    if (!value.empty()) flags.insert(flags.end(), {flag, value});
  }
  std::ranges::move(RerunFlagsOf(spec, options.backend_wheel), std::back_inserter(flags));
  return flags;
}

absl::StatusOr<ManifestFile> FindManifest(const RunOptions& options, v1::RunSpec& spec) {
  if (options.stored_manifest.empty()) {
    return LoadManifestFile({.path = options.manifest, .python = options.python});
  }
  if (!options.manifest.empty()) {
    return absl::InvalidArgumentError("give only one of --manifest and --stored-manifest");
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Lab> lab, OpenLab(options.server));
  ASSIGN_OR_RETURN(const v1::StoredManifest stored, FetchManifest(*lab, options.stored_manifest));
  spec.set_stored_manifest(absl::StrCat(stored.name(), "@", stored.version()));
  return ManifestFile{.json = stored.manifest_json(), .path = spec.stored_manifest()};
}

absl::StatusOr<Manifest> LoadManifest(const RunOptions& options, Console& console,
                                      Request& request) {
  v1::RunSpec& spec = request.spec;
  ASSIGN_OR_RETURN(const ManifestFile file, FindManifest(options, spec));
  if (!file.is_default && options.stored_manifest.empty()) request.manifest_file = file.path;
  absl::StatusOr<Manifest> manifest = ParseManifest(file.json);
  if (!manifest.ok()) {
    return absl::InvalidArgumentError(
        absl::StrCat(file.path.string(), " is not valid:\n  ",
                     absl::StrReplaceAll(manifest.status().message(), {{"\n", "\n  "}})));
  }
  if (file.is_default) {
    console.Print("No manifest here, so the minimal template is used. `torchcts init` writes one.");
  }
  for (const std::string& warning : file.warnings) {
    console.Print("warning: " + warning, Color::kYellow);
  }
  spec.set_manifest_json(file.json);
  if (!manifest->custom_test_dirs.empty() || !manifest->custom_container_decoders.empty()) {
    // A stored manifest has no folder, so its paths start from the working directory.
    ASSIGN_OR_RETURN(*spec.mutable_custom_code(),
                     FindCustomCode(*manifest, file.path.parent_path(), !options.server.empty()));
  }
  return manifest;
}

// Empty if the user gives up.
std::string AskForDevice(const std::vector<std::string>& choices) {
  const std::string list = TerminalSafe(absl::StrJoin(choices, ", "));
  for (std::string answer; std::cerr << "Which device is to be tested (" << list << ")? ",
                           std::getline(std::cin, answer);) {
    absl::StripAsciiWhitespace(&answer);
    if (std::ranges::find(choices, answer) != choices.end()) return answer;
  }
  return "";
}

}  // namespace

absl::StatusOr<Request> MakeRequest(const RunOptions& options, Console& console) {
  Request request = {.may_prompt = !options.non_interactive && MayPrompt()};
  ASSIGN_OR_RETURN(request.spec, MakeSpec(options));
  RETURN_IF_ERROR(SetLabFields(options, request.spec));
  if (!options.server.empty() && !options.backend_library.empty()) {
    return absl::InvalidArgumentError(
        "--backend-library cannot be used with --server; give it to torchcts-worker instead");
  }
  ASSIGN_OR_RETURN(const Manifest manifest, LoadManifest(options, console, request));
  request.show_traceback = request.spec.show_traceback() || manifest.show_traceback;

  const std::string& device = request.spec.device();
  request.service.server = options.server;
  request.service.request_id = options.request_id;
  request.service.wheel = options.backend_wheel;
  request.service.worker = {
      .device = device.empty() ? manifest.device_name : device,
      .python = options.python,
      // Asked for cpu, a backend's manifest can be tried where the backend is not installed.
      .backend_import = device == "cpu" ? "" : manifest.backend_import,
      .backend_library = options.validation ? "" : options.backend_library};
  if (options.last_failed) {
    RETURN_IF_ERROR(SelectLastFailures(options.results_dir, request.service.worker.device, console,
                                       *request.spec.mutable_selection()));
  }
  if (options.failed_first || options.watch || !options.watch_paths.empty() || options.budget) {
    PutFailuresFirst(options.results_dir, request.service.worker.device, console, request.spec);
  }
  RETURN_IF_ERROR(AttachRecordings(request.spec));
  request.rerun_flags = RerunFlags(options, request.spec);
  ASSIGN_OR_RETURN(request.service.workers, CountWorkers(options, request));
  // Most runs with -k are over sooner than a second worker could repay its start.
  if (!options.workers && !options.keyword.empty()) {
    request.service.late_workers = std::exchange(request.service.workers, 1) - 1;
  }
  RETURN_IF_ERROR(SetIsolation(options, console, request));
  if (options.workers && !options.server.empty()) {
    console.Print("warning: -n has no effect with --server, whose own workers run the cases",
                  Color::kYellow);
  }
  const char* usual_python = std::getenv("TORCHCTS_PYTHON");
  if (!options.server.empty() && options.python != (usual_python != nullptr ? usual_python : "")) {
    console.Print(
        "warning: with --server, --python only reads manifest.py; choose the PyTorch under test "
        "with --require pytorch=VERSION",
        Color::kYellow);
  }
  return request;
}

int RefuseRequest(const absl::Status& status) {
  if (absl::IsOutOfRange(status)) return Complain(status.message(), kExitNothingSelected);
  return Complain(status.message(), absl::IsUnavailable(status) ? kExitInternal : kExitRunUsage);
}

Request RequestOf(const v1::RunSpec& spec, const std::string& server) {
  const RunOptions options = {.server = server, .backend_wheel = spec.backend_wheel().file_name()};
  return {.spec = spec,
          .rerun_flags = RerunFlags(options, spec),
          .show_traceback = spec.show_traceback()};
}

v1::RunEnd CarryOutRequest(const Request& request, Console& console, RunObserver& observer) {
  const Ending ending = CarryOut(request.spec, request.service, console, observer);
  if (ending.device_choices.empty() || !request.may_prompt) return ending.end;
  ServiceOptions service = request.service;
  service.worker.device = AskForDevice(ending.device_choices);
  if (service.worker.device.empty()) return ending.end;
  return CarryOut(request.spec, service, console, observer).end;
}

}  // namespace torchcts
