#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "cli/detect.h"
#include "cli/exit_code.h"
#include "cli/manifest_file/manifest_file.h"
#include "cli/run_options.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

struct InitOptions {
  std::string template_name = "complete";
  bool non_interactive = false;
  bool detect = false;
  ServiceOptions service = {.worker = {.device = "auto"}};
};

bool UserAgreesToReplace() {
  std::cerr << "manifest.py exists. Replace it? [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  return answer == "y" || answer == "yes";
}

absl::Status Init(const InitOptions& options) {
  const std::filesystem::path path = "manifest.py";
  ASSIGN_OR_RETURN(std::string text, ReadFile(TemplatePath(options.template_name)));
  std::error_code error;
  if (std::filesystem::exists(std::filesystem::symlink_status(path, error)) &&
      !(!options.non_interactive && MayPrompt() && UserAgreesToReplace())) {
    return absl::AlreadyExistsError(
        "manifest.py already exists, and was left as it is; move it away to start again");
  }
  if (options.detect) {
    ASSIGN_OR_RETURN(text, FillInWhatWorks(std::move(text), options.service));
  }
  std::filesystem::create_directory("results", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot create the folder results");
  RETURN_IF_ERROR(WriteFile(path, text));
  std::cout << "Wrote manifest.py from the " << options.template_name << " template"
            << (options.detect ? ", with the claims that worked in a short try.\n" : ".\n")
            << "Edit it to say what your backend supports, then:\n"
            << "  torchcts check-manifest\n  torchcts run\n";
  return absl::OkStatus();
}

}  // namespace

void AddInitCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<InitOptions>();
  CLI::App* command = app.add_subcommand("init", "Write a manifest.py from a template");
  command
      ->add_option("--template", options->template_name,
                   "smoke, minimal, inference, training or complete (the default)")
      ->type_name("NAME")
      ->check([](const std::string& name) -> std::string {
        if (Contains(kTemplates, name)) return {};
        return absl::StrCat("unknown template ", Quoted(name), "; ", SuggestName(name, kTemplates));
      });
  command->add_flag("--non-interactive", options->non_interactive,
                    "Fail instead of asking whether to replace a manifest.py");
  CLI::Option* detect =
      command->add_flag("--detect", options->detect,
                        "Try the device, and claim the dtypes and capabilities that work");
  WorkerOptions& worker = options->service.worker;
  command->add_option("--device", worker.device, "The device to try. Default: the only accelerator")
      ->type_name("NAME")
      ->needs(detect);
  command->add_option("--backend-import", worker.backend_import, "The module that registers it")
      ->type_name("MODULE")
      ->needs(detect);
  command->add_option("--backend-library", worker.backend_library, "A shared library that does so")
      ->type_name("FILE")
      ->needs(detect);
  AddServiceFlags(*command, options->service.server, worker.python);
  command->callback([options, &exit_code] {
    const absl::Status status = Init(*options);
    exit_code = status.ok() ? kExitOk : Complain(status.message(), kExitFailed);
  });
}

}  // namespace torchcts
