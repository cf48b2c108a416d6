#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/lab_command.h"
#include "cli/run_options.h"

namespace torchcts {
namespace {

absl::Status Submit(const RunOptions& options, bool json) {
  ASSIGN_OR_RETURN(const std::unique_ptr<Lab> lab, OpenLab(options.server));
  Console console(stderr, /*quiet=*/true);
  const absl::StatusOr<Request> request = MakeRequest(options, console);
  if (absl::IsUnavailable(request.status())) return request.status();
  if (!request.ok()) return absl::InvalidArgumentError(request.status().message());
  Submission submission = MakeSubmission(request->spec, request->service);
  submission.request.set_detached(true);
  v1::GetRunRequest query;
  ASSIGN_OR_RETURN(*query.mutable_run_id(), lab->Submit(submission));
  v1::GetRunResponse response;
  if (json) {
    ASSIGN_OR_RETURN(response, lab->Ask<v1::GetRunResponse>(query));
  }
  return LabCall{*lab, options.server, json}.Show(response.run(), query.run_id());
}

}  // namespace

void AddSubmitCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<RunOptions>();
  CLI::App* command =
      app.add_subcommand("submit", "Queue a run, print its id, and leave it running");
  AddRequestFlags(*command, *options);
  const CLI::Option* json = command->add_flag("--json", "Print JSON");
  command->callback([options, json, &exit_code] {
    const absl::Status status = Submit(*options, !json->empty());
    exit_code = status.ok() ? kExitOk : ComplainOf(status);
  });
}

}  // namespace torchcts
