#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/manifest_file/manifest_file.h"
#include "proto/shared/text.h"
#include "server/manifest/manifest.h"
#include "server/plan/contract.h"
#include "server/plan/operator_names.h"

namespace torchcts {
namespace {

// The PyTorch that the manifest will meet is not known here, so the newest stands in.
std::vector<std::string> OperatorWarningsOfNewestContract(const Manifest& manifest) {
  const std::vector<std::string> versions = ContractVersions(BuiltInContractDir());
  if (versions.empty()) return {};
  const absl::StatusOr<Contract> contract = Contract::Load(BuiltInContractDir(), versions.back());
  if (contract.ok()) return OperatorWarnings(manifest, *contract);
  return {absl::StrCat("operator names were not checked: ", contract.status().message())};
}

int CheckManifestFile(const ManifestSearch& search) {
  const absl::StatusOr<ManifestFile> file = LoadManifestFile(search);
  if (!file.ok()) {
    std::cerr << "torchcts: " << TerminalSafe(file.status().message()) << "\n";
    return 1;
  }
  if (file->is_default) {
    std::cerr << "torchcts: found no manifest.py, manifest.json or [tool.torchcts] in "
                 "pyproject.toml here; write one with `torchcts init`, or give --manifest PATH\n";
    return 1;
  }
  const ManifestCheck check = CheckManifest(file->json);
  std::vector<std::string> warnings = check.warnings;
  for (const auto& more : {file->warnings, OperatorWarningsOfNewestContract(check.manifest)}) {
    warnings.insert(warnings.end(), more.begin(), more.end());
  }
  for (const std::string& error : check.errors)
    std::cout << "error: " << TerminalSafe(error) << "\n";
  for (const std::string& warning : warnings)
    std::cout << "warning: " << TerminalSafe(warning) << "\n";
  std::cout << TerminalSafe(file->path.string())
            << (check.errors.empty()
                    ? " is valid"
                    : absl::StrCat(" has ", Plural(std::ssize(check.errors), "error")))
            << (warnings.empty() ? ""
                                 : absl::StrCat(" (", Plural(std::ssize(warnings), "warning"), ")"))
            << ".\n";
  return check.errors.empty() ? 0 : 1;
}

}  // namespace

void AddCheckManifestCommand(CLI::App& app, int& exit_code) {
  struct Options {
    std::string manifest;
    std::string python;
  };
  const auto options = std::make_shared<Options>();
  CLI::App* command = app.add_subcommand("check-manifest", "Report every problem in a manifest");
  command
      ->add_option("--manifest", options->manifest,
                   "Default: manifest.py, manifest.json or pyproject.toml in this folder")
      ->type_name("PATH");
  command->add_option("--python", options->python, "The interpreter that runs a manifest.py")
      ->type_name("PATH")
      ->envname("TORCHCTS_PYTHON");
  command->callback([options, &exit_code] {
    exit_code = CheckManifestFile({.path = options->manifest, .python = options->python});
  });
}

}  // namespace torchcts
