#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/run_options.h"
#include "cli/session.h"
#include "cli/summary.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

struct SyncOptions {
  std::vector<std::string> dtypes;
  ServiceOptions service = {.worker = {.device = "cpu"}};
};

struct VersionListener final : RunObserver {
  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (event.has_device()) version = event.device().pytorch_version();
    return absl::OkStatus();
  }
  std::string version;
};

int SyncOpinfo(const SyncOptions& options) {
  v1::RunSpec spec;
  spec.set_mode(v1::RunSpec::MODE_SYNC_SAMPLES);
  // A server's workers record for themselves, whatever their device.
  spec.set_device(options.service.server.empty() ? "cpu" : "auto");
  for (const std::string& dtype : options.dtypes) {
    spec.mutable_selection()->add_dtypes(ValidUtf8(dtype));
  }
  Console console(stdout, /*quiet=*/false);
  VersionListener listener;
  const v1::RunEnd end = CarryOut(spec, options.service, console, listener).end;
  if (end.exit_code() != kExitOk) return OutsideRun(Conclude(end));
  console.Print(absl::StrCat(
      "Recorded the samples of PyTorch ", listener.version, " for ",
      options.dtypes.empty() ? "every dtype" : absl::StrJoin(options.dtypes, ", "), "."));
  return kExitOk;
}

}  // namespace

void AddSyncOpinfoCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<SyncOptions>();
  CLI::App* command =
      app.add_subcommand("sync-opinfo", "Record the installed PyTorch's samples again");
  command->add_option("--dtype", options->dtypes, "Only this dtype. Repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  AddServiceFlags(*command, options->service.server, options->service.worker.python);
  command->callback([options, &exit_code] { exit_code = SyncOpinfo(*options); });
}

}  // namespace torchcts
