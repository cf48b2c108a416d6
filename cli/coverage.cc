// `coverage inventory`, `audit`, `report`, `materialize` and `check`.
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/inventory.h"
#include "cli/run_options.h"
#include "cli/summary.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/coverage/documents.h"
#include "server/report/draft_file.h"
#include "server/report/history.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

struct CoverageOptions {
  ServiceOptions service = {.worker = {.device = "cpu"}};
  std::string results_dir = "results";
  std::string result_file;
  bool strict = false;
};

class Coverage {
 public:
  Coverage(const CoverageOptions& options, const Inventory& inventory, Console& console)
      : options_(options), inventory_(inventory), console_(console) {}

  absl::Status WriteInventory() {
    return Write(ListOverloads(),
                 absl::StrCat("PyTorch ", inventory_.device.pytorch_version(), " has ",
                              inventory_.overloads.size(), " ATen overloads."));
  }

  absl::Status WriteAudit() {
    ASSIGN_OR_RETURN(const Audit audit, Take());
    Documents documents = AuditDocuments(audit, nullptr);
    documents.merge(GeneratedCaseDocuments(audit));
    documents.merge(ListOverloads());
    return Write(documents, DescribeAudit(audit));
  }

  absl::Status WriteReport() {
    ASSIGN_OR_RETURN(const Audit audit, Take());
    const absl::StatusOr<fs::path> file = options_.result_file.empty()
                                              ? NewestLatestFile(options_.results_dir)
                                              : fs::path(options_.result_file);
    std::optional<Standings> standings;
    if (file.ok()) {
      ASSIGN_OR_RETURN(standings, Standings::Read(*file));
    } else {
      console_.Print(absl::StrCat("No backend is reported on: ", file.status().message()));
    }
    const Documents documents = AuditDocuments(audit, standings ? &*standings : nullptr);
    return Write(documents, documents.at("summary.md"));
  }

  absl::Status Materialize() {
    ASSIGN_OR_RETURN(const Audit audit, Take());
    return Write(GeneratedCaseDocuments(audit), DescribeAudit(audit));
  }

  absl::Status Check() {
    constexpr int kMaxListed = 50;
    ASSIGN_OR_RETURN(const Audit audit, Take());
    console_.Print(DescribeAudit(audit));
    int listed = 0;
    for (const Surface& surface : audit.surfaces) {
      if (surface.status == "unknown" && ++listed <= kMaxListed)
        console_.Print("unknown: " + surface.overload.name(), Color::kYellow);
    }
    if (listed == 0 || !options_.strict) return absl::OkStatus();
    return absl::FailedPreconditionError(absl::StrCat(
        "there is no case for ", Plural(listed, "overload"), "; give each a reason in ",
        kExclusionsFile, ". `torchcts coverage audit` lists them in unknowns.md"));
  }

 private:
  Documents ListOverloads() const {
    return InventoryDocuments(inventory_.device.pytorch_version(), inventory_.overloads);
  }

  absl::StatusOr<Audit> Take() {
    ASSIGN_OR_RETURN(const std::vector<Exclusion> exclusions, LoadExclusions(inventory_.overloads));
    ASSIGN_OR_RETURN(const FoundContract found,
                     FindContract(ReleaseContractDir(), CollectedContractDir(),
                                  inventory_.device.pytorch_version()));
    Audit audit = MakeAudit(inventory_.overloads, found.contract, exclusions,
                            absl::ToCivilDay(absl::Now(), absl::UTCTimeZone()));
    for (const std::string& warning : audit.warnings)
      console_.Print("warning: " + warning, Color::kYellow);
    return audit;
  }

  absl::Status Write(const Documents& documents, const std::string& summary) {
    const fs::path folder = fs::path(options_.results_dir) / "coverage";
    RETURN_IF_ERROR(EnsureWritableFolder(folder));
    for (const auto& [name, text] : documents) RETURN_IF_ERROR(WriteFile(folder / name, text));
    console_.Print(summary);
    console_.Print(documents.size() == 1
                       ? absl::StrCat("Wrote ", (folder / documents.begin()->first).string())
                       : absl::StrCat("Wrote ", documents.size(), " files in ", folder.string()));
    return absl::OkStatus();
  }

  const CoverageOptions& options_;
  const Inventory& inventory_;
  Console& console_;
};

using Action = absl::Status (Coverage::*)();

int Act(Action action, const CoverageOptions& options) {
  Console console(stdout, /*quiet=*/false);
  // Any of a lab's workers can say what its PyTorch has.
  const Inventory inventory =
      TakeInventory(SpecClaimingAll({.device = options.service.server.empty() ? "cpu" : "auto"}),
                    options.service, console);
  if (inventory.end.exit_code() != kExitOk) return OutsideRun(Conclude(inventory.end));
  const absl::Status status = (Coverage(options, inventory, console).*action)();
  return status.ok() ? kExitOk : Complain(status.message(), kExitFailed);
}

}  // namespace

void AddCoverageCommand(CLI::App& app, int& exit_code) {
  CLI::App* group =
      app.add_subcommand("coverage", "Account for every ATen overload")->require_subcommand(1);
  const auto options = std::make_shared<CoverageOptions>();
  const auto add = [&](const char* name, const char* help, Action action) {
    CLI::App* command = group->add_subcommand(name, help);
    if (action != &Coverage::Check) {
      command->add_option("--results-dir", options->results_dir, "Default: ./results")
          ->type_name("DIR");
    }
    AddServiceFlags(*command, options->service.server, options->service.worker.python);
    command->callback([options, action, &exit_code] { exit_code = Act(action, *options); });
    return command;
  };
  add("inventory", "List the overloads of the live dispatcher", &Coverage::WriteInventory);
  add("audit", "Give each overload its case, or the reason that it has none",
      &Coverage::WriteAudit);
  add("report", "Sum the audit up, with how each overload did in a result", &Coverage::WriteReport)
      ->add_option("--from-file", options->result_file,
                   "A result, ours or TorchCTS's. Default: the newest *_latest.json, if any")
      ->type_name("PATH");
  add("materialize", "List the generated cases", &Coverage::Materialize);
  add("check", "Check the exclusions against the audit, and write nothing", &Coverage::Check)
      ->add_flag("--fail-on-unknown,--strict-unknowns", options->strict,
                 "Fail if an overload has neither a case nor an exclusion");
  AddBackendEvidenceCommand(*group, exit_code);
}

}  // namespace torchcts
