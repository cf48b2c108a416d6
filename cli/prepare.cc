// `sync-opinfo` and `prepare`: the work of a first run, done ahead of it.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/collection.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "cli/undefined_results.h"
#include "proto/shared/paths.h"
#include "proto/shared/text.h"
#include "server/plan/contract.h"

namespace torchcts {
namespace {

struct RecordOptions {
  v1::RunSpec::Mode mode;
  std::vector<std::string> dtypes;
  ServiceOptions service = {.worker = {.device = "cpu"}};
  bool discover = false;
};

struct VersionListener final : RunObserver {
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (event.has_device()) version = event.device().pytorch_version();
    return absl::OkStatus();
  }
  std::string version;
};

int EnsureContract(const ServiceOptions& service, const std::string& version, Console& console) {
  const auto has_one = [&] {
    return FindContract(ReleaseContractDir(), CollectedContractDir(), version).ok();
  };
  if (has_one()) return kExitOk;
  console.Print(absl::StrCat("No contract comes with PyTorch ", version, ", so one is collected."));
  const v1::RunEnd end = CollectOnCpu(service, console).end;
  if (end.exit_code() != kExitOk) return OutsideRun(Conclude(end));
  if (has_one()) return kExitOk;
  return Complain(
      "the contract was not kept; set TORCHCTS_CACHE_DIR to a folder that you can write",
      kExitFailed);
}

int Record(RecordOptions options) {
  const bool is_private = options.service.server.empty();
  v1::RunSpec spec;
  spec.set_mode(options.mode);
  // A server's workers record for themselves, whatever their device.
  spec.set_device(is_private ? "cpu" : "auto");
  for (const std::string& dtype : options.dtypes) {
    spec.mutable_selection()->add_dtypes(ValidUtf8(dtype));
  }
  options.service.workers = options.dtypes.size() == 1 ? 1 : DefaultCpuWorkers();
  Console console(stdout, /*quiet=*/false);
  VersionListener listener;
  const v1::RunEnd end = CarryOut(spec, options.service, console, listener).end;
  if (end.exit_code() != kExitOk) return OutsideRun(Conclude(end));

  const std::string what =
      absl::StrCat("PyTorch ", listener.version, " for ",
                   options.dtypes.empty() ? "every dtype" : absl::StrJoin(options.dtypes, ", "));
  if (options.mode == v1::RunSpec::MODE_SYNC_SAMPLES) {
    console.Print(absl::StrCat("Recorded the samples of ", what, "."));
    options.service.workers = DefaultCpuWorkers();
    return options.discover ? DiscoverUndefinedResults(options.service, options.dtypes, console)
                            : kExitOk;
  }
  const int code =
      is_private ? EnsureContract(options.service, listener.version, console) : kExitOk;
  if (code == kExitOk) {
    console.Print(
        absl::StrCat("Prepared ", what, is_private ? ", in " + CacheDir().string() : "."));
  }
  return code;
}

void AddRecordCommand(CLI::App& command, v1::RunSpec::Mode mode, int& exit_code) {
  const auto options = std::make_shared<RecordOptions>(mode);
  command.add_option("--dtype", options->dtypes, "Only this dtype. Repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  if (mode == v1::RunSpec::MODE_SYNC_SAMPLES) {
    command.add_flag("--discover-ieee754-undefined", options->discover,
                     "Also list the operators whose result on CPU is undefined for NaN or Inf");
  }
  AddServiceFlags(command, options->service.server, options->service.worker.python);
  command.callback([options, &exit_code] { exit_code = Record(*options); });
}

}  // namespace

void AddSyncOpinfoCommand(CLI::App& app, int& exit_code) {
  AddRecordCommand(
      *app.add_subcommand("sync-opinfo", "Record the installed PyTorch's samples again"),
      v1::RunSpec::MODE_SYNC_SAMPLES, exit_code);
}

void AddPrepareCommand(CLI::App& app, int& exit_code) {
  AddRecordCommand(*app.add_subcommand("prepare", "Do a first run's work ahead, into the cache"),
                   v1::RunSpec::MODE_PREPARE, exit_code);
}

}  // namespace torchcts
