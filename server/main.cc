// torchctsd, the coordinator.
#include <sys/stat.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <iostream>

#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "proto/shared/stop_signals.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/plan/contract.h"
#include "server/service/daemon.h"

namespace torchcts {
namespace {

constexpr int kUsageExitCode = 2;

void AddSeconds(CLI::App& app, const std::string& name, absl::Duration& value,
                const std::string& help) {
  app.add_option_function<double>(
         name, [&value](double seconds) { value = absl::Seconds(seconds); }, help)
      ->type_name("SECONDS")
      ->check(CLI::Range(0.1, 1e9).description(""))
      ->default_str(std::to_string(absl::ToInt64Seconds(value)));
}

absl::Status Serve(const DaemonOptions& options, const StopSignals& signals) {
  umask(S_IRWXG | S_IRWXO);  // The socket's permissions are all that keeps other users out.
  ASSIGN_OR_RETURN(const std::unique_ptr<Daemon> daemon, Daemon::Start(options));
  LogInfo("listening on " + options.address.ToString());
  signals.Wait();
  if (options.is_private) {
    // Nothing is worth a tidy shutdown, which a client would have to wait for.
    std::error_code error;
    std::filesystem::remove_all(options.data_dir, error);
    std::_Exit(EXIT_SUCCESS);
  }
  LogInfo("stopping; unfinished runs go on after the next start");
  return absl::OkStatus();
}

int Main(int argc, char** argv) {
  const StopSignals signals;
  DaemonOptions options;
  CoordinatorOptions& coordinator = options.coordinator;
  coordinator.built_in_contracts = BuiltInContractDir();
  std::string listen;
  std::string log_level;

  CLI::App app("The torchcts coordinator: it plans runs, leases them to workers and keeps results.",
               "torchctsd");
  app.set_version_flag("--version", std::string("torchctsd ") + kVersion);
  app.add_option("--listen", listen, "Where to listen: unix:PATH")
      ->type_name("ADDRESS")
      ->required();
  app.add_option("--data-dir", options.data_dir, "Where runs are kept; made if missing")
      ->type_name("DIR")
      ->required();
  app.add_option("--contract-dir", coordinator.built_in_contracts,
                 "Contracts to use in place of the built-in ones")
      ->type_name("DIR")
      ->envname("TORCHCTS_CONTRACT_DIR");
  AddSeconds(app, "--worker-wait", coordinator.worker_wait,
             "How long a run waits while no worker fits it");
  AddSeconds(app, "--lease-timeout", coordinator.scheduler.lease_timeout,
             "A worker that is silent for this long is lost");
  AddSeconds(app, "--unwatched-grace", coordinator.unwatched_grace,
             "A run with no watcher for this long is cancelled");
  app.add_option("--max-worker-losses", coordinator.scheduler.max_worker_losses,
                 "A case that loses this many workers alone is an ERROR")
      ->type_name("N")
      ->check(CLI::Range(1, 1000).description(""))
      ->capture_default_str();
  app.add_option("--log-level", log_level, "Default: info")->check(CLI::IsMember(LogLevels()));
  app.add_flag("--private", options.is_private)->group("");  // See worker/agent/exit_report.h.
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitCode;
  }

  if (options.is_private) SignalWhenParentDies(SIGTERM);
  if (log_level.empty()) log_level = options.is_private ? "warning" : "info";
  StartLog("torchctsd", log_level);
  const absl::StatusOr<Address> address = ParseAddress(listen);
  if (address.ok()) options.address = *address;
  const absl::Status status = address.ok() ? Serve(options, signals) : address.status();
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "torchctsd: " << TerminalSafe(status.message()) << '\n';
  return address.ok() ? EXIT_FAILURE : kUsageExitCode;
}

}  // namespace
}  // namespace torchcts

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return torchcts::Main(argc, argv); }
