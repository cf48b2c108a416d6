#include "server/report/report.h"

#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "proto/shared/files.h"

namespace torchcts {
namespace {

struct ReportOptions {
  std::string file;
  std::string results_dir = "results";
  bool report_skips = false;
};

int Report(const ReportOptions& options) {
  const absl::StatusOr<std::filesystem::path> file = options.file.empty()
                                                         ? NewestLatestFile(options.results_dir)
                                                         : std::filesystem::path(options.file);
  if (!file.ok()) return Complain(file.status().message(), kExitFailed);
  const absl::StatusOr<FileReport> report = ReportFromFile(*file, options.report_skips);
  if (!report.ok()) return Complain(report.status().message(), kExitFailed);
  Console(stdout, /*quiet=*/true).Print(report->text);

  // A result in a read-only place can still be read.
  const absl::Status saved = WriteFile(report->path, report->text);
  Console(stderr, /*quiet=*/true)
      .Print(saved.ok() ? absl::StrCat("Saved as ", report->path.string())
                        : absl::StrCat("warning: ", saved.message()));
  return kExitOk;
}

}  // namespace

void AddReportCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<ReportOptions>();
  CLI::App* command = app.add_subcommand("report", "Print and save the report of a result");
  command
      ->add_option("--from-file", options->file,
                   "A result, ours or TorchCTS's. Default: the newest *_latest.json")
      ->type_name("PATH");
  command->add_option("--results-dir", options->results_dir, "Where to look. Default: ./results")
      ->type_name("DIR");
  command->add_flag("--report-skips", options->report_skips, "List the cases that did not run");
  command->callback([options, &exit_code] { exit_code = Report(*options); });
}

}  // namespace torchcts
