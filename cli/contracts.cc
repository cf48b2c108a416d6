#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/collection.h"
#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "proto/shared/files.h"
#include "proto/shared/key_value.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"
#include "server/plan/contract.h"
#include "server/plan/contract_diff.h"
#include "server/report/draft_file.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

struct CollectOptions {
  std::string output;
  std::vector<std::string> require;
  ServiceOptions service = {.workers = DefaultCpuWorkers(), .worker = {.device = "cpu"}};
};

absl::Status CheckOutput(const fs::path& path) {
  if (!IsReplaceable(path)) {
    return absl::InvalidArgumentError(path.string() + " is not a plain file");
  }
  return EnsureWritableFolder(path.has_parent_path() ? path.parent_path() : ".");
}

int Collect(const CollectOptions& options) {
  const bool to_file = !options.output.empty();
  const bool is_private = options.service.server.empty();
  const auto require = ParseKeyValues("--require", options.require);
  if (!require.ok()) return Complain(require.status().message(), kExitUsage);
  if (is_private && !require->empty()) {
    return Complain("--require is for a lab; give --server, or set TORCHCTS_SERVER", kExitUsage);
  }
  v1::RunSpec spec;
  spec.mutable_require()->insert(require->begin(), require->end());
  if (const absl::Status status = to_file ? CheckOutput(options.output) : absl::OkStatus();
      !status.ok()) {
    return Complain(absl::StrCat(status.message(), "; give another -o"), kExitUsage);
  }
  if (const absl::Status status =
          to_file || !is_private ? absl::OkStatus() : EnsureWritableFolder(CollectedContractDir());
      !status.ok()) {
    return Complain(
        absl::StrCat(status.message(), "; set TORCHCTS_CACHE_DIR to a folder that you can write"),
        kExitFailed);
  }

  Console console(stdout, /*quiet=*/false);
  const Collected collected = CollectOnCpu(options.service, console, std::move(spec));
  const v1::RunEnd& end = collected.end;
  const std::string& version = collected.pytorch_version;
  if (end.exit_code() != kExitOk) return OutsideRun(Conclude(end));
  if (end.contract().empty()) return Complain("the coordinator sent no contract", kExitInternal);
  if (to_file || is_private) {
    const fs::path path =
        to_file ? fs::path(options.output) : CollectedContractFile(CollectedContractDir(), version);
    if (const absl::Status status = WriteFile(path, end.contract()); !status.ok()) {
      return Complain(status.message(), kExitFailed);
    }
    console.Print(absl::StrCat("Wrote the contract of PyTorch ", version, " to ", path.string()));
  }
  if (!is_private) {
    console.Print(absl::StrCat("The coordinator has collected the contract of PyTorch ", version));
  } else if (const auto found = FindContract(ReleaseContractDir(), CollectedContractDir(), version);
             found.ok() && !found->is_local) {
    console.Print("Runs go on using the packaged one. `torchcts contracts diff` compares the two.");
  }
  return kExitOk;
}

// A file, or a version: its packaged contract, else its collected one.
absl::StatusOr<Contract> OpenContract(const std::string& name) {
  std::error_code ignored;
  if (!fs::exists(name, ignored) && !ContractVersion(name).empty() && !name.ends_with(".json")) {
    ASSIGN_OR_RETURN(FoundContract found,
                     FindContract(ReleaseContractDir(), CollectedContractDir(), name));
    return std::move(found.contract);
  }
  const absl::StatusOr<std::string> text = ReadFile(name, kMaxContractBytes);
  absl::StatusOr<Contract> contract =
      text.ok() ? Contract::Parse(*text, fs::path(name).parent_path()) : text.status();
  if (contract.ok()) return contract;
  return absl::InvalidArgumentError(absl::StrCat(
      Quoted(name), " is no contract (", contract.status().message(), "); give a file, or one of ",
      absl::StrJoin(ContractVersions(BuiltInContractDir()), ", ")));
}

absl::Status Diff(const std::string& first, const std::string& second) {
  ASSIGN_OR_RETURN(const Contract before, OpenContract(first));
  ASSIGN_OR_RETURN(const Contract after, OpenContract(second));
  Console(stdout, /*quiet=*/true).Print(DescribeDifferences(before, after));
  return absl::OkStatus();
}

}  // namespace

void AddContractsCommand(CLI::App& app, int& exit_code) {
  CLI::App* group =
      app.add_subcommand("contracts", "Work with the record of what a PyTorch's CPU supports")
          ->require_subcommand(1);

  const auto options = std::make_shared<CollectOptions>();
  CLI::App* collect =
      group->add_subcommand("collect", "Run every operator on CPU, and keep the contract");
  collect->add_option("-o,--output", options->output, "Write it to this file too")
      ->type_name("FILE");
  collect->add_option("--require", options->require, "In a lab, only workers with this trait")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  AddServiceFlags(*collect, options->service.server, options->service.worker.python);
  collect->callback([options, &exit_code] { exit_code = Collect(*options); });

  const auto names = std::make_shared<std::pair<std::string, std::string>>();
  CLI::App* diff = group->add_subcommand("diff", "Show what changed between two contracts");
  diff->add_option("A", names->first, "A PyTorch version, or a contract file")->required();
  diff->add_option("B", names->second, "Another")->required();
  diff->callback([names, &exit_code] {
    const absl::Status status = Diff(names->first, names->second);
    exit_code = status.ok() ? kExitOk : Complain(status.message(), kExitFailed);
  });
}

}  // namespace torchcts
