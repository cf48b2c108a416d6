#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <exception>
#include <iostream>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "cli/interrupts.h"
#include "cli/refusals.h"
#include "proto/rpc/credentials.h"
#include "proto/shared/version.h"

namespace torchcts {
namespace {

// An unknown argument is named first, since it tends to cause any other complaint.
int RefuseArguments(const CLI::App& app, const CLI::ParseError& error) {
  const bool runs =
      app.got_subcommand("run") || app.get_subcommand("path-shapes")->got_subcommand("run");
  const int exit_code = runs ? kExitRunUsage : kExitUsage;
  for (const CLI::App* command = &app; command != nullptr;) {
    for (const std::string& argument : command->remaining()) {
      if (argument != "--") return Complain(ExplainUnknown(*command, argument), exit_code);
    }
    const std::vector<CLI::App*> chosen = command->get_subcommands();
    command = chosen.empty() ? nullptr : chosen.front();
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return exit_code;
  }
  return Complain(absl::StrCat(error.what(), "; see --help"), exit_code);
}

int Main(int argc, char** argv) {
  HideToken();
  CatchInterrupts();
  CLI::App app("A conformance suite for PyTorch backends, compatible with TorchCTS.", "torchcts");
  app.set_version_flag("--version", absl::StrCat("torchcts ", kVersion));
  app.require_subcommand(1);
  int exit_code = kExitOk;
  for (const auto add :
       {AddInitCommand, AddCheckManifestCommand, AddRunCommand, AddRecordCommand,
        AddShowSkipsCommand, AddPathShapesCommand, AddReportCommand, AddReproCommand,
        AddTriageCommand, AddBaselineCommand, AddDiffCommand, AddExplainCommand,
        AddSyncOpinfoCommand, AddPrepareCommand, AddContractsCommand, AddCoverageCommand,
        AddDoctorCommand, AddCompletionsCommand}) {
    add(app, exit_code);
  }
  const size_t local_commands = app.get_subcommands({}).size();
  for (const auto add :
       {AddSubmitCommand, AddRunListCommands, AddTailCommand, AddFetchCommand, AddWorkersCommand,
        AddManifestsCommand, AddTokensCommand, AddUpkeepCommands}) {
    add(app, exit_code);
  }
  for (size_t i = 0; CLI::App* command : app.get_subcommands({})) {
    if (i++ >= local_commands) command->group("IN A LAB");
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& success) {
    return app.exit(success);
  } catch (const CLI::ParseError& error) {
    return RefuseArguments(app, error);
  }
  return exit_code;
}

}  // namespace
}  // namespace torchcts

int main(int argc, char** argv) {  // NOLINT(bugprone-exception-escape): only from Complain.
  try {
    return torchcts::Main(argc, argv);
  } catch (const std::exception& error) {
    return torchcts::Complain(error.what(), torchcts::kExitInternal);
  }
}
