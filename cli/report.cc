#include "server/report/report.h"

#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "proto/shared/files.h"
#include "server/page/run_page.h"
#include "server/report/draft_file.h"

namespace torchcts {
namespace {

struct ReportOptions {
  std::string file;
  std::string results_dir = "results";
  bool report_skips = false;
  bool html = false;
  std::string output;
};

int SavePage(const std::filesystem::path& file, const std::filesystem::path& output) {
  if (!IsReplaceable(output)) {
    return Complain(output.string() + " is not a plain file; give -o another", kExitFailed);
  }
  std::error_code ignored;
  if (std::filesystem::equivalent(file, output, ignored)) {
    return Complain(output.string() + " is the result itself; give -o another file", kExitFailed);
  }
  RunPage page;
  const absl::StatusOr<LoadedResult> result =
      LoadResult(file, [&](const CaseRecord& record) { page.Add(record); });
  if (!result.ok()) return Complain(result.status().message(), kExitFailed);
  const std::string path =
      output.empty() ? result->report_stem.native() + ".html" : output.native();
  const absl::Status saved =
      WriteFile(path, std::move(page).Render(result->metadata, result->card, result->baseline));
  if (!saved.ok()) {
    return Complain(absl::StrCat(saved.message(), "; name another file with -o"), kExitFailed);
  }
  Console(stderr, /*quiet=*/true).Print("Saved as " + path);
  return kExitOk;
}

int Report(const ReportOptions& options) {
  const absl::StatusOr<std::filesystem::path> file = options.file.empty()
                                                         ? NewestLatestFile(options.results_dir)
                                                         : std::filesystem::path(options.file);
  if (!file.ok()) return Complain(file.status().message(), kExitFailed);
  if (options.html) return SavePage(*file, options.output);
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
  CLI::Option* html =
      command->add_flag("--html", options->html, "Save it as one web page, and print nothing");
  command->add_option("-o,--output", options->output, "Where. Default: beside the Markdown report")
      ->type_name("FILE")
      ->needs(html);
  command->callback([options, &exit_code] { exit_code = Report(*options); });
}

}  // namespace torchcts
