#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

struct TailOptions {
  std::string run_id;
  bool verbose = false;
};

class Tail final : public RunObserver {
 public:
  Tail(const Request& request, v1::RunInfo status, bool verbose, bool json, Console& console)
      : run_({.spec = request.spec, .rerun_flags = request.rerun_flags}),
        status_(std::move(status)),
        verbose_(verbose),
        json_(json),
        console_(console) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (json_) {
      std::cout << ToJson(event, /*indented=*/false) << '\n' << std::flush;
    } else if (event.has_status()) {
      status_ = std::move(*event.mutable_status());
    } else if (event.has_device()) {
      run_.facts().device = event.device();
      console_.Print(DescribeDevice(event.device()), Color::kBold);
    } else if (event.has_plan_summary()) {
      console_.Print(DescribePlan(event.plan_summary()));
    } else {
      for (const v1::CaseResult& result : event.results().results()) ShowFailure(result);
    }
    // As behind `| head`.
    return std::ferror(stdout) == 0 ? absl::OkStatus() : absl::CancelledError("nobody reads on");
  }

  std::string Progress(absl::Time, double& share) const override {
    if (status_.cases() == 0) return StateWord(status_);
    share = static_cast<double>(status_.finished()) / status_.cases();
    return CountsOf(status_);
  }

  std::vector<std::string> Details() const override { return AssignmentLines(status_); }

 private:
  void ShowFailure(const v1::CaseResult& result) {
    const v1::Failure& failure = MainFailure(result);
    console_.Print(absl::StrFormat("%-5s %s on %s - %s", StatusName(result.status()), result.id(),
                                   result.worker(), FailureHeadline(failure)),
                   Color::kRed);
    if (!verbose_) return;
    v1::CaseInfo info;
    info.set_id(result.id());
    console_.Print(DescribeFailure(failure, run_.RerunCommand(info, failure.trial()), false) +
                   "\n");
  }

  RunRecord run_;
  v1::RunInfo status_;
  const bool verbose_;
  const bool json_;
  Console& console_;
};

absl::Status TailRun(LabCall& call, const TailOptions& options) {
  v1::GetRunRequest query;
  query.set_run_id(options.run_id);
  ASSIGN_OR_RETURN(const auto found, call.lab.Ask<v1::GetRunResponse>(query));
  Console console(call.json ? stderr : stdout, /*quiet=*/call.json);
  Tail tail(RequestOf(found.spec(), call.server), found.run(), options.verbose, call.json, console);
  v1::WatchRunRequest watch;
  watch.set_run_id(options.run_id);
  watch.set_brief(true);
  ASSIGN_OR_RETURN(const Ending ending, Follow(watch, call.server, console, tail));
  call.exit_code = Conclude(ending.end);

  ASSIGN_OR_RETURN(const auto over, call.lab.Ask<v1::GetRunResponse>(query));
  v1::WatchRunResponse last;
  const v1::RunInfo& run = *last.mutable_status() = over.run();
  if (call.json) return tail.OnEvent(last, ending.time);
  console.Print(absl::StrCat("Run ", run.id(), " ", StateWord(run), run.cases() > 0 ? ": " : "",
                             CountsOf(run)),
                call.exit_code == 0 ? Color::kGreen : Color::kRed);
  return absl::OkStatus();
}

}  // namespace

void AddTailCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<TailOptions>();
  CLI::App& command = *app.add_subcommand(
      "tail",
      "Watch a run: its progress, each device's case, and its failures. Ctrl-C only leaves");
  AddRunIdArgument(command, options->run_id);
  command.add_flag("-v,--verbose", options->verbose, "Show each failure in full");
  SetLabAction(command, exit_code, [options](LabCall& call) { return TailRun(call, *options); });
}

}  // namespace torchcts
