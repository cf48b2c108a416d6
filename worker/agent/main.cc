// torchcts-worker.
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>
#include <mutex>
#include <thread>

#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/process.h"
#include "proto/shared/stop_signals.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "worker/agent/agent.h"
#include "worker/agent/exit_report.h"

namespace torchcts {
namespace {

constexpr int kUsageExitCode = 2;

void Complain(std::string_view message) {
  std::cerr << "torchcts-worker: " << TerminalSafe(message) << '\n';
}

// Ends the process from one of two threads: the one that gets a signal, or the one that gives up.
// No destructor runs, since the other may be anywhere.
[[noreturn]] void Serve(const AgentOptions& options, const std::string& failure_file,
                        const StopSignals& signals) {
  AdoptOrphans();
  Agent agent(options);
  std::mutex exiting;
  std::thread([&] {
    signals.Wait();
    exiting.lock();
    agent.Interrupt();
    KillDescendants();
    if (!options.is_private) agent.Leave("");
    std::_Exit(EXIT_SUCCESS);
  }).detach();

  const Agent::Ending ending = agent.Serve();
  exiting.lock();
  if (failure_file.empty() || !WriteExitReport(failure_file, ending.reason).ok()) {
    Complain(ending.reason.message());
  }
  agent.Leave(ending.reason.message());
  KillDescendants();
  std::_Exit(ending.device_unusable ? kDeviceUnusableExitCode : EXIT_FAILURE);
}

int Main(int argc, char** argv) {
  const StopSignals signals;
  AgentOptions options;
  Backend& backend = options.backend;
  std::string server;
  std::string failure_file;
  std::string log_level;
  double startup_seconds = absl::ToDoubleSeconds(options.startup_limit);

  CLI::App app("A torchcts worker: it runs a coordinator's cases on one device.",
               "torchcts-worker");
  app.set_version_flag("--version", std::string("torchcts-worker ") + kVersion);
  app.add_option("--server", server, "The coordinator: unix:PATH")
      ->type_name("ADDRESS")
      ->envname("TORCHCTS_SERVER")
      ->required();
  app.add_option("--device", backend.device, "Such as cpu, cuda, cuda:1 or auto")
      ->type_name("NAME")
      ->required();
  app.add_option("--python", backend.python, "The interpreter whose PyTorch to test")
      ->type_name("PATH")
      ->envname("TORCHCTS_PYTHON");
  app.add_option("--backend-import", backend.import, "A Python module that registers the device")
      ->type_name("MODULE");
  app.add_option("--backend-library", backend.library, "A shared library that does so")
      ->type_name("FILE");
  app.add_option("--startup-timeout", startup_seconds, "The limit on loading PyTorch and a backend")
      ->type_name("SECONDS")
      ->envname("TORCHCTS_STARTUP_TIMEOUT")
      ->check(CLI::Range(0.1, 1e9).description(""))
      ->capture_default_str();
  app.add_option("--log-level", log_level, "Default: info")->check(CLI::IsMember(LogLevels()));
  // See exit_report.h.
  app.add_flag("--private", options.is_private)->group("");
  app.add_option("--failure-file", failure_file)->group("");
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitCode;
  }

  if (options.is_private) SignalWhenParentDies(SIGTERM);
  if (log_level.empty()) log_level = options.is_private ? "warning" : "info";
  StartLog("torchcts-worker", log_level);
  const absl::StatusOr<Address> address = ParseAddress(server);
  if (!address.ok()) {
    Complain(address.status().message());
    return kUsageExitCode;
  }
  options.server = *address;
  options.on_build_progress = [&options](const std::string& text, int done, int total) {
    if (options.is_private) {
      std::cout << done << ' ' << total << ' ' << text << '\n' << std::flush;
    } else {
      LogInfo(total == 0 ? text : absl::StrCat(text, ": step ", done, " of ", total));
    }
  };
  options.startup_limit = absl::Seconds(startup_seconds);
  Serve(options, failure_file, signals);
}

}  // namespace
}  // namespace torchcts

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return torchcts::Main(argc, argv); }
