#include <CLI/CLI.hpp>
#include <algorithm>

#include "cli/run_options.h"

namespace torchcts {
namespace {

// No expression; and two that undo their variables.
constexpr std::string_view kMayBeEmpty[] = {"-k", "--python", "--server"};

// As with pytest, the last of several values counts. An empty one is as a rule a shell's unset
// variable, and taking the default for it would test something else than was meant.
template <typename Target>
CLI::Option* AddValue(CLI::App& command, const char* group, const char* names, const char* type,
                      Target& target, const char* help) {
  const auto take = [&target, names](const std::string& value) {
    if (value.empty() && std::ranges::count(kMayBeEmpty, names) == 0) {
      throw CLI::ValidationError(names, "its value is empty; give one, or leave the flag out");
    }
    target = value;
  };
  return command.add_option_function<std::string>(names, take, help)
      ->type_name(type)
      ->take_last()
      ->group(group);
}

void AddList(CLI::App& command, const char* group, const char* names, const char* type,
             std::vector<std::string>& target, const char* help) {
  command.add_option(names, target, help)->type_name(type)->allow_extra_args(false)->group(group);
}

void AddSwitch(CLI::App& command, const char* group, const char* names, bool& target,
               const char* help) {
  command.add_flag(names, target, help)->group(group);
}

constexpr char kSelection[] = "SELECTION";
constexpr char kBackend[] = "BACKEND";
constexpr char kRunning[] = "RUNNING";
constexpr char kLab[] = "WITH --server";
constexpr char kOutput[] = "OUTPUT";

}  // namespace

void AddServiceFlags(CLI::App& command, std::string& server, std::string& python) {
  AddValue(command, kBackend, "--python", "PATH", python,
           "The interpreter that has the PyTorch and the backend under test")
      ->envname("TORCHCTS_PYTHON");
  AddValue(command, kBackend, "--server", "ADDRESS", server,
           "Use the coordinator at HOST:PORT or unix:PATH, and its workers")
      ->envname("TORCHCTS_SERVER");
}

void AddRequestFlags(CLI::App& command, RunOptions& options) {
  command
      .add_option("cases", options.targets,
                  "Case ids, ID#TRIAL, the start of ids up to a /, or TorchCTS's suite paths and "
                  "opinfo node ids")
      ->type_name("ID");
  AddValue(command, kSelection, "-k", "EXPR", options.keyword,
           "Only cases that match: words, with and, or, not and parentheses");
  AddValue(command, kSelection, "--suite", "NAME", options.suite, "Only this suite");
  AddList(command, kSelection, "--dtype", "NAME", options.dtypes,
          "Only this dtype, claimed whatever the manifest says. Repeatable");
  AddList(command, kSelection, "--recording", "NAME", options.recordings,
          "Only the calls of this model: a file of `torchcts record`, or a packaged one such as "
          "decoder_inference. Repeatable");
  AddValue(command, kSelection, "--level", "N", options.level,
           "Levels 1 to N, of 8. Default: the manifest's semantic_level");
  AddValue(command, kSelection, "--level-exact", "N", options.level_exact, "Only level N");
  AddValue(command, kSelection, "--level-range", "A:B", options.level_range, "Levels A to B");
  AddList(command, kSelection, "--deselect", "ID", options.deselect,
          "Leave these cases out. Repeatable");
  AddSwitch(command, kSelection, "--run-pending-candidates", options.run_pending,
            "Also run vendors' cases that have not yet passed on real hardware");
  AddPathShapeFlags(command, options.path_shapes);

  AddValue(command, kBackend, "--device", "NAME", options.device,
           "The device under test. Default: the manifest's device_name, where auto detects it");
  AddValue(command, kBackend, "--manifest", "PATH", options.manifest,
           "Default: manifest.py, manifest.json or pyproject.toml in this folder");
  AddServiceFlags(command, options.server, options.python);
  AddValue(command, kBackend, "--compile-backend", "NAME", options.compile_backend,
           "The compiler that the compiler suite gives torch.compile. Default: inductor");
  AddSwitch(command, kBackend, "--validation", options.validation,
            "Check the harness itself, on CPU whatever the device");

  AddSwitch(command, kRunning, "-x,--exitfirst", options.exit_first, "Stop at the first failure");
  AddValue(command, kRunning, "--maxfail", "N", options.max_failures, "Stop after N failed cases");
  AddValue(command, kRunning, "--budget", "TIME", options.budget,
           "Run the most telling cases first, and begin none after this long: 90s, 5m, 1h30m");
  AddValue(command, kRunning, "--subprocess-timeout", "SECONDS", options.trial_timeout,
           "The limit on one trial. Default: 120");
  AddValue(command, kRunning, "--shrink-time", "SECONDS", options.shrink_time,
           "The time for shrinking each failed case and finding its cause. Default: 2");
  AddSwitch(command, kRunning, "--subprocess-per-test,--subprocess-per-shape",
            options.executor_per_case, "Start a new process for every case");
  AddSwitch(command, kRunning, "--no-fallback", options.no_fallback,
            "Fail an operator that the device hands to the CPU");
  AddValue(command, kRunning, "--max-tensor-size", "MB", options.max_tensor_size,
           "Leave out what needs a larger tensor. Default: the manifest's limit");
  AddValue(command, kRunning, "--max-device-memory", "MB", options.max_device_memory,
           "Leave out what needs more of the device. Default: the manifest's limit");
  AddValue(command, kRunning, "--memory-mode", "MODE", options.memory_mode,
           "Empty the device's cache after each case (conservative), when it is nearly full "
           "(balanced, the default) or never (performance)");
  AddValue(command, kRunning, "--known-segfault-policy", "isolate|off", options.crash_rule_policy,
           "A new process for each case that a crash rule names. Default: isolate");
  AddValue(command, kRunning, "--adaptive-isolation", "auto|off", options.adaptive_isolation,
           "A new process for each case that crashed or hung in earlier results. Default: auto");
  AddSwitch(command, kRunning, "--show-traceback", options.show_traceback,
            "Show the C++ stack of each error");

  AddValue(command, kLab, "--stored-manifest", "NAME[@VERSION]", options.stored_manifest,
           "Use one that `torchcts manifests push` stored");
  AddValue(command, kLab, "--backend-wheel", "FILE", options.backend_wheel,
           "Test this build of the backend, on workers that have --allow-job-code");
  AddList(
      command, kLab, "--require", "KEY=VALUE", options.require,
      "Only workers with this label, or this device, hardware, pytorch, backend, backend_build, "
      "host or worker. Repeatable");
  AddValue(command, kLab, "--priority", "N", options.priority,
           "-100 to 100, the highest first. Default: 0");
  AddValue(command, kLab, "--worker-wait", "SECONDS", options.worker_wait,
           "How long to wait while no worker fits. Default: the coordinator's");
  AddValue(command, kLab, "--request-id", "KEY", options.request_id,
           "The same command with the same key gets the first one's run");
}

void AddOutputFlags(CLI::App& command, RunOptions& options) {
  command.add_flag("-q,--quiet", options.quiet, "Only failures and the summary")
      ->default_str("")
      ->group(kOutput);
  command.add_flag("-v,--verbose", options.verbose, "A line for every case")
      ->default_str("")
      ->group(kOutput);
  AddSwitch(command, kOutput, "--report-skips", options.report_skips,
            "List the cases that did not run in the report");
  AddValue(command, kOutput, "--tb", "STYLE", options.traceback_style,
           "How much of a failure to show: no, line, short (the default) or long")
      ->check(CLI::IsMember({"auto", "no", "line", "short", "long", "native"}).description(""));
  AddValue(command, kOutput, "--results-dir", "DIR", options.results_dir, "Default: ./results");
  AddValue(command, kOutput, "--junitxml,--junit-xml", "FILE", options.junit_path,
           "Write JUnit XML as well");
  AddValue(command, kOutput, "--baseline", "FILE", options.baseline,
           "Exit 1 only where the run differs from this file of known failures");
}

void AddRunFlags(CLI::App& command, RunOptions& options) {
  AddRequestFlags(command, options);
  AddOutputFlags(command, options);
  AddSwitch(command, kSelection, "--last-failed,--lf", options.last_failed,
            "Only the cases that failed when they last ran");
  AddSwitch(command, kRunning, "--failed-first,--ff", options.failed_first,
            "Begin with the cases that failed in the last run");
  AddSwitch(command, kRunning, "--watch", options.watch,
            "Run again whenever the backend's files change, failures first");
  AddList(command, kRunning, "--watch-path", "PATH", options.watch_paths,
          "Watch this file or folder too. Repeatable");
  AddValue(command, kBackend, "--backend-library", "FILE", options.backend_library,
           "A shared library that registers the backend");
  AddSwitch(command, kBackend, "--non-interactive", options.non_interactive,
            "Fail instead of asking which device to test");
  AddValue(command, kRunning, "-n,--numprocesses", "N|auto", options.workers,
           "Workers. Default: the cores, up to 8, on cpu; else 1");
  AddSwitch(command, kOutput, "--collect-only,--co", options.collect_only,
            "List the cases that would run, and stop");
  AddSwitch(command, kOutput, "--show-skips", options.show_skips,
            "List the cases that would not run, and stop");
  AddSwitch(command, kOutput, "--known-segfault-audit", options.audit_crash_rules,
            "Check the crash rules, list the cases that each isolates, and stop");
}

}  // namespace torchcts
