#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/plan_listing.h"
#include "cli/run_options.h"

namespace torchcts {

void AddShowSkipsCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command =
      app.add_subcommand("show-skips", "List the cases that a run would leave out, and why");
  AddRunFlags(*command, *options);
  command->callback([options, &exit_code] {
    options->show_skips = true;
    exit_code = OutsideRun(ListPlan(*options));
  });
}

}  // namespace torchcts
