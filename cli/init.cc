#include "cli/init.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <filesystem>
#include <iostream>
#include <memory>

#include "cli/manifest_file/manifest_file.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

constexpr std::string_view kTemplates[] = {"smoke", "minimal", "inference", "training", "complete"};

struct InitOptions {
  std::string template_name = "complete";
  bool non_interactive = false;
};

bool MayPrompt(const InitOptions& options) {
  for (const char* name : {"TORCHCTS_NON_INTERACTIVE", "BACKEND_VALIDATOR_NON_INTERACTIVE"}) {
    const char* value = std::getenv(name);
    if (value != nullptr && std::string_view(value) == "1") return false;
  }
  return !options.non_interactive && isatty(STDIN_FILENO) != 0;
}

bool UserAgreesToReplace() {
  std::cerr << "manifest.py exists. Replace it? [y/N] ";
  std::string answer;
  std::getline(std::cin, answer);
  answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(answer));
  return answer == "y" || answer == "yes";
}

absl::Status Init(const InitOptions& options) {
  const std::filesystem::path path = "manifest.py";
  ASSIGN_OR_RETURN(const std::string text, ReadFile(TemplatePath(options.template_name)));
  std::error_code error;
  if (std::filesystem::exists(std::filesystem::symlink_status(path, error)) &&
      !(MayPrompt(options) && UserAgreesToReplace())) {
    return absl::AlreadyExistsError(
        "manifest.py already exists, and was left as it is; move it away to start again");
  }
  std::filesystem::create_directory("results", error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot create the folder results");
  RETURN_IF_ERROR(WriteFile(path, text));
  std::cout << "Wrote manifest.py from the " << options.template_name << " template.\n"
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
  command->callback([options, &exit_code] {
    const absl::Status status = Init(*options);
    if (!status.ok()) std::cerr << "torchcts: " << status.message() << "\n";
    exit_code = status.ok() ? 0 : 1;
  });
}

}  // namespace torchcts
