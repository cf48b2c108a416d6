#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "cli/run_follower.h"
#include "proto/shared/clock.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

struct FetchOptions {
  std::string run_id;
  RunOptions run = {.traceback_style = "no"};
};

absl::Status Fetch(LabCall& call, FetchOptions options) {
  v1::GetRunRequest query;
  query.set_run_id(options.run_id);
  ASSIGN_OR_RETURN(const auto found, call.lab.Ask<v1::GetRunResponse>(query));
  if (found.spec().mode() != v1::RunSpec::MODE_UNSPECIFIED) {
    return absl::FailedPreconditionError("that run tested nothing, so it has no artifacts");
  }
  RETURN_IF_ERROR(CheckOutputs(options.run));
  options.run.validation = found.spec().validation();
  const Request request = RequestOf(found.spec(), call.server);
  Console console(call.json ? stderr : stdout, options.run.quiet > options.run.verbose);
  RunFollower follower(options.run, request, FromProto(found.run().submit_time()), console);
  RETURN_IF_ERROR(follower.ReadBaseline());
  follower.OnSubmitted(options.run_id);
  if (found.run().has_end()) follower.NoteOver(FromProto(found.run().end_time()));
  v1::WatchRunRequest watch;
  watch.set_run_id(options.run_id);
  ASSIGN_OR_RETURN(const Ending ending, Follow(watch, call.server, console, follower));
  call.exit_code = follower.Finish(ending.end, ending.time);
  if (!call.json) return absl::OkStatus();

  ASSIGN_OR_RETURN(const auto over, call.lab.Ask<v1::GetRunResponse>(query));
  const auto text = [](const std::filesystem::path& path) {
    return path.empty() ? nlohmann::json() : nlohmann::json(ValidUtf8(path.string()));
  };
  const nlohmann::json facts = {{"run", nlohmann::json::parse(ToJson(over.run(), false))},
                                {"result", text(follower.written().result)},
                                {"report", text(follower.written().report)}};
  std::cout << facts.dump(1, ' ', /*ensure_ascii=*/true) << '\n';
  return absl::OkStatus();
}

}  // namespace

void AddFetchCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<FetchOptions>();
  CLI::App& command = *app.add_subcommand(
      "fetch", "Wait for a run's end, write its artifacts here, and exit with its verdict");
  AddRunIdArgument(command, options->run_id);
  AddOutputFlags(command, options->run);
  SetLabAction(command, exit_code, [options](LabCall& call) { return Fetch(call, *options); });
}

}  // namespace torchcts
