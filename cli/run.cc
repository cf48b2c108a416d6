#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/interrupts.h"
#include "cli/plan_listing.h"
#include "cli/run_follower.h"
#include "cli/run_options.h"
#include "server/report/draft_file.h"

namespace torchcts {
namespace {

// Found out now, and not after an hour's work.
absl::Status CheckOutputs(const RunOptions& options) {
  const auto refuse = [](std::string_view problem, std::string_view flag) {
    return absl::InvalidArgumentError(absl::StrCat(problem, "; give another ", flag));
  };
  if (options.results_dir.empty()) return refuse("a folder needs a name", "--results-dir");
  if (const absl::Status status = EnsureWritableFolder(options.results_dir); !status.ok()) {
    return refuse(status.message(), "--results-dir");
  }
  if (options.junit_path.empty()) return absl::OkStatus();
  std::error_code ignored;
  const std::filesystem::path junit = std::filesystem::absolute(options.junit_path, ignored);
  // It is replaced by rename, which would do away with a device such as /dev/null.
  if (!junit.has_filename() || (std::filesystem::exists(junit, ignored) &&
                                !std::filesystem::is_regular_file(junit, ignored))) {
    return refuse(options.junit_path + " is not a plain file", "--junitxml");
  }
  const absl::Status status = EnsureWritableFolder(junit.parent_path());
  return status.ok() ? status : refuse(status.message(), "--junitxml");
}

int Run(const RunOptions& options) {
  if (options.collect_only || options.show_skips) return ListPlan(options);
  const absl::Time started = absl::Now();
  Console console(stdout, options.quiet > options.verbose);
  const absl::StatusOr<Request> request = MakeRequest(options, console);
  const absl::Status status = request.ok() ? CheckOutputs(options) : request.status();
  if (!status.ok()) return Complain(status.message(), kExitRunUsage);
  RunFollower follower(options, *request, started, console);
  const v1::RunEnd end = CarryOutRequest(*request, console, follower);
  // A first Ctrl-C that comes this late has nothing left to cancel, and must not lose the results.
  std::optional<InterruptHandler> late_interrupt;
  if (end.outcome() != v1::RunEnd::OUTCOME_CANCELLED) late_interrupt.emplace([] {});
  return follower.Finish(end);
}

}  // namespace

void AddRunCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command = app.add_subcommand("run", "Test a backend against the CPU");
  AddRunFlags(*command, *options);
  command->callback([options, &exit_code] { exit_code = Run(*options); });
}

}  // namespace torchcts
