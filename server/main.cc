// torchctsd, the coordinator.
#include <sys/resource.h>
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
#include "server/service/data_dir.h"
#include "server/web/site.h"

namespace torchcts {
namespace {

constexpr int kUsageExitCode = 2;

struct Flags {
  DaemonOptions daemon;
  std::vector<std::string> listen;
  std::string metrics_listen;
  std::string web_listen;
  std::optional<Address> web_address;
  std::string log_level;
  InitOptions init;
  std::filesystem::path backup;
};

void AddSeconds(CLI::App& app, const std::string& name, absl::Duration& value,
                const std::string& help) {
  app.add_option_function<double>(
         name, [&value](double seconds) { value = absl::Seconds(seconds); }, help)
      ->type_name("SECONDS")
      ->check(CLI::Range(0.1, 1e9).description(""))
      ->default_str(std::to_string(absl::ToInt64Seconds(value)));
}

template <typename Number>
void AddNumber(CLI::App& app, const std::string& name, Number& value, Number least,
               const std::string& help) {
  app.add_option(name, value, help)
      ->type_name("N")
      ->check(CLI::Range(least, Number{1'000'000}).description(""))
      ->capture_default_str();
}

CLI::Option* AddDataDir(CLI::App& app, Flags& flags) {
  return app
      .add_option("--data-dir", flags.daemon.data_dir, "Where runs are kept; made if missing")
      ->type_name("DIR");
}

void AddServingFlags(CLI::App& app, Flags& flags) {
  CoordinatorOptions& coordinator = flags.daemon.coordinator;
  app.add_option("--listen", flags.listen,
                 "HOST:PORT with TLS, unix:PATH, or tcp://127.0.0.1:PORT. Repeatable")
      ->type_name("ADDRESS")
      ->allow_extra_args(false);
  AddDataDir(app, flags);
  app.add_option("--metrics-listen", flags.metrics_listen, "Serve /metrics there, on loopback")
      ->type_name("HOST:PORT");
  app.add_option("--web-listen", flags.web_listen,
                 "Serve web pages of the runs: HOST:PORT with TLS, or tcp://127.0.0.1:PORT")
      ->type_name("ADDRESS");
  app.add_option("--contract-dir", coordinator.built_in_contracts,
                 "Contracts to use in place of the built-in ones")
      ->type_name("DIR")
      ->envname("TORCHCTS_CONTRACT_DIR");
  AddSeconds(app, "--worker-wait", coordinator.worker_wait,
             "How long a run waits while no worker fits it");
  AddSeconds(app, "--lease-timeout", coordinator.scheduler.lease_timeout,
             "A worker that is silent for this long is lost");
  AddSeconds(app, "--unwatched-grace", coordinator.unwatched_grace,
             "A `torchcts run` with no watcher for this long is cancelled");
  AddSeconds(app, "--shard-length", coordinator.scheduler.shard_length,
             "How long a shard should take");
  AddNumber(app, "--max-worker-losses", coordinator.scheduler.max_worker_losses, 1,
            "A case that loses this many workers alone is an ERROR");
  AddNumber(app, "--max-queued-runs", coordinator.max_queued_runs, 1,
            "One owner's unfinished runs");
  AddNumber(app, "--max-wheel-mb", flags.daemon.max_wheel_mb, int64_t{1}, "The largest wheel");
  AddNumber(app, "--keep-days", flags.daemon.keep_days, 0.0,
            "Delete a run this long after its end. 0: never");
  app.add_option("--log-level", flags.log_level, "Default: info")
      ->check(CLI::IsMember(LogLevels()));
  app.add_flag("--private", flags.daemon.is_private)->group("");  // See worker/agent/exit_report.h.
}

void AddCommands(CLI::App& app, Flags& flags) {
  CLI::App& init = *app.add_subcommand("init", "Make a lab's store, TLS files and admin token");
  AddDataDir(init, flags);
  CLI::Option* hosts = init.add_option("--host", flags.init.hosts,
                                       "Another name or address that clients use. Repeatable")
                           ->type_name("NAME");
  CLI::Option* certificates =
      init.add_option("--tls-cert", flags.init.certificates, "The lab's own certificate chain")
          ->type_name("PEM")
          ->excludes(hosts);
  certificates->needs(init.add_option("--tls-key", flags.init.key, "Its key")
                          ->type_name("PEM")
                          ->needs(certificates));
  init.add_flag("--new-admin-token", flags.init.new_admin_token, "Make one even if there is one");

  CLI::App& restore = *app.add_subcommand("restore", "Put a backup in the store's place");
  restore.add_option("file", flags.backup, "What `torchcts backup` wrote")->required();
  AddDataDir(restore, flags);
  app.require_subcommand(0, 1);
}

absl::Status ReadAddresses(Flags& flags) {
  if (flags.listen.empty()) return absl::InvalidArgumentError("--listen is required; see --help");
  for (const std::string& text : flags.listen) {
    ASSIGN_OR_RETURN(flags.daemon.addresses.emplace_back(), ParseAddress(text));
  }
  if (!flags.metrics_listen.empty()) {
    ASSIGN_OR_RETURN(flags.daemon.metrics_address, ParseAddress(flags.metrics_listen));
  }
  if (!flags.web_listen.empty()) {
    ASSIGN_OR_RETURN(flags.web_address, ParseAddress(flags.web_listen));
  }
  return absl::OkStatus();
}

absl::Status Serve(Flags& flags, const StopSignals& signals) {
  const DaemonOptions& options = flags.daemon;
  RETURN_IF_ERROR(ReadAddresses(flags));
  if (options.is_private) SignalWhenParentDies(SIGTERM);
  // Each worker and watcher has a connection, and the usual soft limit is 1,024.
  if (rlimit files = {}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = files.rlim_max;
    setrlimit(RLIMIT_NOFILE, &files);
  }
  ASSIGN_OR_RETURN(const std::unique_ptr<Daemon> daemon, Daemon::Start(options));
  std::unique_ptr<HttpServer> site;
  if (flags.web_address) {
    ASSIGN_OR_RETURN(site, ServeSite(*flags.web_address, options.data_dir, *daemon));
    LogInfo("web pages at " + site->url());
  }
  for (const Address& address : daemon->addresses()) LogInfo("listening on " + address.ToString());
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
  signal(SIGXFSZ, SIG_IGN);  // A limit on file size is a full disk like any other.
  umask(S_IRWXG | S_IRWXO);  // With no tokens, the socket's permissions keep other users out.
  Flags flags;
  flags.daemon.coordinator.built_in_contracts = BuiltInContractDir();
  CLI::App app("The torchcts coordinator: it plans runs, leases them to workers and keeps results.",
               "torchctsd");
  app.set_version_flag("--version", std::string("torchctsd ") + kVersion);
  AddServingFlags(app, flags);
  AddCommands(app, flags);
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? EXIT_SUCCESS : kUsageExitCode;
  }

  const bool serves = app.get_subcommands().empty();
  if (flags.log_level.empty())
    flags.log_level = flags.daemon.is_private || !serves ? "warning" : "info";
  StartLog("torchctsd", flags.log_level);
  const std::filesystem::path& folder = flags.daemon.data_dir;
  absl::Status status;
  if (folder.empty()) {
    status = absl::InvalidArgumentError("--data-dir is required; see --help");
  } else if (serves) {
    status = Serve(flags, signals);
  } else {
    status = app.got_subcommand("init") ? InitDataDir(folder, flags.init, std::cout)
                                        : RestoreDataDir(folder, flags.backup, std::cout);
  }
  if (status.ok()) return EXIT_SUCCESS;
  std::cerr << "torchctsd: " << TerminalSafe(status.message()) << '\n';
  return absl::IsInvalidArgument(status) ? kUsageExitCode : EXIT_FAILURE;
}

}  // namespace
}  // namespace torchcts

// NOLINTNEXTLINE(bugprone-exception-escape): only a mistake in the flags' definitions throws.
int main(int argc, char** argv) { return torchcts::Main(argc, argv); }
