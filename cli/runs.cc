// `queue`, `runs`, `status` and `cancel`.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/lab_command.h"
#include "proto/shared/clock.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

absl::Status ShowQueue(LabCall& call, v1::ListRunsRequest request) {
  request.set_unfinished(true);
  ASSIGN_OR_RETURN(auto queue, call.lab.AskAll<v1::ListRunsResponse>(request));
  auto& runs = *queue.mutable_runs();
  std::reverse(runs.pointer_begin(), runs.pointer_end());
  std::stable_sort(runs.pointer_begin(), runs.pointer_end(),
                   [](const auto* a, const auto* b) { return a->priority() > b->priority(); });
  std::vector<std::vector<std::string>> rows = {
      {"RUN", "OWNER", "PRIORITY", "DEVICE", "STATE", "CASES", "WHAT", "NOW"}};
  for (const v1::RunInfo& run : runs) {
    rows.push_back({run.id(), run.owner(), absl::StrCat(run.priority()), run.device(),
                    StateWord(run), CountsOf(run), TextHead(run.description(), 48),
                    run.waiting_for().empty() ? "on " + Plural(run.workers(), "worker")
                                              : "waiting for " + run.waiting_for()});
  }
  return call.Show(queue, Table(rows, "No run is queued or running."));
}

absl::Status ShowHistory(LabCall& call, const v1::ListRunsRequest& request) {
  ASSIGN_OR_RETURN(const auto page, call.lab.Ask<v1::ListRunsResponse>(request));
  std::vector<std::vector<std::string>> rows = {
      {"RUN", "SUBMITTED", "OWNER", "DEVICE", "STATE", "CASES", "WHAT"}};
  for (const v1::RunInfo& run : page.runs()) {
    rows.push_back({run.id(), LocalTime(run.submit_time()), run.owner(), run.device(),
                    StateWord(run), CountsOf(run), run.description()});
  }
  const std::string& more = page.next_page_token();
  return call.Show(page, absl::StrCat(Table(rows, "There are no runs."),
                                      more.empty() ? "" : "\nFor older runs, add --page " + more));
}

absl::Status ShowStatus(LabCall& call, const std::string& run_id) {
  v1::GetRunRequest request;
  request.set_run_id(run_id);
  ASSIGN_OR_RETURN(const auto response, call.lab.Ask<v1::GetRunResponse>(request));
  const v1::RunInfo& run = response.run();
  const std::pair<const char*, std::string> facts[] = {
      {"owner", absl::StrCat(run.owner(), ", priority ", run.priority())},
      {"device", run.device()},
      {"what", run.description()},
      {"submitted", LocalTime(run.submit_time())},
      {"cases", CountsOf(run)},
      {"waits for", run.waiting_for()},
      {"ended", !run.has_end() ? ""
                               : absl::StrCat("after ",
                                              ShortDuration(FromProto(run.end_time()) -
                                                            FromProto(run.submit_time())),
                                              ", with exit code ", run.end().exit_code())},
      {"because", run.end().message()}};
  std::vector<std::vector<std::string>> rows = {{"run", run.id() + ", " + StateWord(run)}};
  for (const auto& [name, value] : facts) {
    if (!value.empty()) rows.push_back({name, value});
  }
  std::vector<std::string> lines = AssignmentLines(run);
  lines.insert(lines.begin(), Table(rows, ""));
  return call.Show(run, absl::StrJoin(lines, "\n"));
}

void AddOwnerFlag(CLI::App& command, v1::ListRunsRequest& request) {
  command
      .add_option_function<std::string>(
          "--owner", [&request](const std::string& name) { request.set_owner(ValidUtf8(name)); },
          "Only the runs of this token's name")
      ->type_name("NAME");
}

}  // namespace

void AddRunListCommands(CLI::App& app, int& exit_code) {
  const auto request = std::make_shared<v1::ListRunsRequest>();
  CLI::App& queue = *app.add_subcommand("queue", "List the runs that have not ended");
  AddOwnerFlag(queue, *request);
  SetLabAction(queue, exit_code, [request](LabCall& call) { return ShowQueue(call, *request); });

  CLI::App& runs = *app.add_subcommand("runs", "List the runs that are kept, the newest first");
  AddOwnerFlag(runs, *request);
  request->set_page_size(20);
  runs.add_option_function<int>(
          "--limit", [request](int size) { request->set_page_size(size); }, "Default: 20")
      ->type_name("N")
      ->check(CLI::Range(1, 1000).description(""));
  runs.add_option_function<std::string>(
          "--page",
          [request](const std::string& token) { request->set_page_token(ValidUtf8(token)); },
          "What the page before gave")
      ->type_name("TOKEN");
  SetLabAction(runs, exit_code, [request](LabCall& call) { return ShowHistory(call, *request); });

  const auto run_id = std::make_shared<std::string>();
  CLI::App& status = *app.add_subcommand("status", "Show how a run stands");
  AddRunIdArgument(status, *run_id);
  SetLabAction(status, exit_code, [run_id](LabCall& call) { return ShowStatus(call, *run_id); });

  CLI::App& cancel = *app.add_subcommand("cancel", "End a run, and keep its results so far");
  AddRunIdArgument(cancel, *run_id);
  SetLabAction(cancel, exit_code, [run_id](LabCall& call) {
    v1::CancelRunRequest cancellation;
    cancellation.set_run_id(*run_id);
    RETURN_IF_ERROR(call.lab.Ask<v1::CancelRunResponse>(cancellation).status());
    return ShowStatus(call, *run_id);
  });
}

}  // namespace torchcts
