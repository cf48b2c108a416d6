// torchcts-worker.
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "proto/shared/key_value.h"
#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/stop_signals.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "worker/agent/agent.h"
#include "worker/agent/exit_report.h"
#include "worker/agent/rig.h"

namespace torchcts {
namespace {

constexpr int kUsageExitCode = 2;

struct Flags {
  AgentOptions agent;
  std::string server;
  std::vector<std::string> labels;
  std::string failure_file;
  std::string log_level;
  double startup_seconds = absl::ToDoubleSeconds(agent.bench.startup_limit);
  double idle_seconds = 0;
};

void Complain(std::string_view message) {
  std::cerr << "torchcts-worker: " << TerminalSafe(message) << '\n';
}

// Ends the process from whichever thread first has cause to. No destructor runs, since the others
// may be anywhere.
[[noreturn]] void Serve(const Flags& flags, const StopSignals& signals) {
  AdoptOrphans();
  Agent agent(flags.agent);
  std::mutex exiting;
  const auto stop = [&] {
    exiting.lock();
    agent.Interrupt();
    KillDescendants();
    flags.agent.bench.is_private ? agent.DeleteFiles() : agent.Leave("");
    std::_Exit(EXIT_SUCCESS);
  };
  std::thread([&] {
    signals.Wait();
    stop();
  }).detach();
  if (flags.idle_seconds > 0) {
    std::thread([&, limit = absl::Seconds(flags.idle_seconds)] {
      for (absl::Duration idle; (idle = agent.IdleTime()) < limit;) absl::SleepFor(limit - idle);
      LogInfo(absl::StrCat("leaving, after ", absl::FormatDuration(limit), " with no work"));
      stop();
    }).detach();
  }

  const Agent::Ending ending = agent.Serve();
  exiting.lock();
  if (flags.failure_file.empty() || !WriteExitReport(flags.failure_file, ending.reason).ok()) {
    Complain(ending.reason.message());
  }
  KillDescendants();
  agent.Leave(ending.reason.message());
  std::_Exit(ending.device_unusable ? kDeviceUnusableExitCode : EXIT_FAILURE);
}

void AddFlags(CLI::App& app, Flags& flags) {
  Backend& backend = flags.agent.bench.backend;
  const CLI::Validator seconds = CLI::Range(0.1, 1e9).description("");
  app.add_option("--server", flags.server, "The coordinator: HOST:PORT or unix:PATH")
      ->type_name("ADDRESS")
      ->envname("TORCHCTS_SERVER")
      ->required();
  app.add_option("--device", backend.device,
                 "Such as cpu, cuda:1 or auto; all starts a worker for each accelerator")
      ->type_name("NAME")
      ->take_last()
      ->required();
  app.add_option("--python", backend.python, "The interpreter whose PyTorch to test")
      ->type_name("PATH")
      ->envname("TORCHCTS_PYTHON");
  app.add_option("--backend-import", backend.import, "A Python module that registers the device")
      ->type_name("MODULE");
  app.add_option("--backend-library", backend.library, "A shared library that does so")
      ->type_name("FILE");
  app.add_option("--label", flags.labels, "For a run's --require. Repeatable")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  app.add_option("--name", flags.agent.name, "Default: HOST/DEVICE:INDEX")
      ->type_name("NAME")
      ->take_last();
  app.add_flag(
      "--allow-job-code", flags.agent.allow_job_code,
      "Load the wheels, modules, custom tests, decoders and recordings that runs bring. Submitters "
      "can then run any code here");
  app.add_option("--exit-when-idle", flags.idle_seconds, "Leave after this long with no work")
      ->type_name("SECONDS")
      ->expected(0, 1)
      ->default_str("60")
      ->check(seconds);
  app.add_option("--startup-timeout", flags.startup_seconds,
                 "The limit on loading PyTorch and a backend")
      ->type_name("SECONDS")
      ->envname("TORCHCTS_STARTUP_TIMEOUT")
      ->check(seconds)
      ->capture_default_str();
  app.add_option("--log-level", flags.log_level, "Default: info")
      ->check(CLI::IsMember(LogLevels()));
  // See exit_report.h.
  app.add_flag("--private", flags.agent.bench.is_private)->group("");
  app.add_option("--failure-file", flags.failure_file)->group("");
}

absl::StatusOr<int> Run(Flags& flags, const std::vector<std::string>& arguments,
                        const StopSignals& signals) {
  WorkbenchOptions& bench = flags.agent.bench;
  if (bench.is_private) {
    SignalWhenParentDies(SIGTERM);
    ASSIGN_OR_RETURN(flags.agent.server.address, ParseAddress(flags.server));
  } else {
    ASSIGN_OR_RETURN(flags.agent.server, FindEndpoint(flags.server));
  }
  if (flags.log_level.empty()) flags.log_level = bench.is_private ? "warning" : "info";
  StartLog("torchcts-worker", flags.log_level);
  ASSIGN_OR_RETURN(flags.agent.labels, ParseKeyValues("--label", flags.labels));
  bench.backend.in_python = flags.agent.allow_job_code;
  bench.startup_limit = absl::Seconds(flags.startup_seconds);
  bench.on_build_progress = [&bench](const std::string& text, int done, int total) {
    if (bench.is_private) {
      std::cout << done << ' ' << total << ' ' << text << '\n' << std::flush;
    } else {
      LogInfo(total == 0 ? text : absl::StrCat(text, ": step ", done, " of ", total));
    }
  };
  if (bench.backend.device == "all" && !bench.is_private)
    return RunRig(flags.agent, arguments, signals);
  Serve(flags, signals);
}

int Main(int argc, char** argv) {
  HideToken();
  const StopSignals signals;
  Flags flags;
  CLI::App app("A torchcts worker: it runs a coordinator's cases on one device.",
               "torchcts-worker");
  app.set_version_flag("--version", std::string("torchcts-worker ") + kVersion);
  AddFlags(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitCode;
  }
  const absl::StatusOr<int> code = Run(flags, {argv + 1, argv + argc}, signals);
  if (!code.ok()) Complain(code.status().message());
  return code.value_or(kUsageExitCode);
}

}  // namespace
}  // namespace torchcts

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return torchcts::Main(argc, argv); }
