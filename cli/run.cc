#include "cli/run.h"

#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/interrupts.h"
#include "cli/plan_listing.h"
#include "cli/run_follower.h"
#include "cli/watch.h"

namespace torchcts {

int RunRequestToEnd(const RunOptions& options, const Request& request, absl::Time started,
                    Console& console) {
  RunFollower follower(options, request, started, console);
  if (const absl::Status read = follower.ReadBaseline(); !read.ok()) return RefuseRequest(read);
  const v1::RunEnd end = CarryOutRequest(request, console, follower);
  // A first Ctrl-C that comes this late has nothing left to cancel, and must not lose the results.
  std::optional<InterruptHandler> late_interrupt;
  if (!WasInterrupted()) late_interrupt.emplace([] {});
  return follower.Finish(end, absl::Now());
}

int RunCases(const RunOptions& options) {
  if (options.watch || !options.watch_paths.empty()) return WatchCases(options);
  if (options.collect_only || options.show_skips || options.audit_crash_rules) {
    return ListPlan(options);
  }
  const absl::Time started = absl::Now();
  Console console(stdout, options.quiet > options.verbose);
  const absl::StatusOr<Request> request = MakeRequest(options, console);
  const absl::Status status = request.ok() ? CheckOutputs(options) : request.status();
  if (!status.ok()) return RefuseRequest(status);
  return RunRequestToEnd(options, *request, started, console);
}

void AddRunCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Test a backend against the CPU");
  AddRunFlags(*command, *options);
  command->callback([options, &exit_code] { exit_code = RunCases(*options); });
}

}  // namespace torchcts
