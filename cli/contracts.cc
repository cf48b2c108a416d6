#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/progress.h"
#include "cli/run_options.h"
#include "cli/session.h"
#include "cli/summary.h"
#include "proto/shared/files.h"
#include "server/plan/contract.h"
#include "server/report/draft_file.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

struct CollectOptions {
  std::string output;
  ServiceOptions service = {.workers = DefaultCpuWorkers(), .worker = {.device = "cpu"}};
};

class Collection final : public RunObserver {
 public:
  explicit Collection(Console& console) : console_(console) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time now) override {
    if (event.has_device()) version_ = ContractVersion(event.device().pytorch_version());
    if (event.has_plan_summary()) meter_.Start(now);
    for (const v1::PlannedCase& planned : event.plan().cases()) {
      meter_.AddPlanned(planned);
      cases_[planned.info().id()] = planned.info();
    }
    for (const v1::CaseResult& result : event.results().results()) {
      meter_.AddResult(cases_[result.id()], result.status());
      const std::string_view status = StatusName(result.status());
      if (!IsFailure(status)) continue;
      console_.Print(absl::StrCat(status, " ", result.id()), Color::kRed);
      console_.Print(DescribeFailure(MainFailure(result), "", /*with_traceback=*/false));
    }
    return absl::OkStatus();
  }

  std::string Progress(absl::Time now, double& share) const override {
    return meter_.Describe(now, share);
  }

  const std::string& version() const { return version_; }

 private:
  Console& console_;
  std::string version_;
  ProgressMeter meter_;
  absl::flat_hash_map<std::string, v1::CaseInfo> cases_;
};

int Collect(const CollectOptions& options) {
  std::filesystem::path path = options.output;
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored) && !std::filesystem::is_regular_file(path, ignored)) {
    return Complain(options.output + " is not a plain file; give another -o", kExitUsage);
  }
  const absl::Status writable =
      EnsureWritableFolder(path.has_parent_path() ? path.parent_path() : ".");
  if (!writable.ok()) {
    return Complain(absl::StrCat(writable.message(), "; give another -o"), kExitUsage);
  }

  v1::RunSpec spec;
  spec.set_mode(v1::RunSpec::MODE_COLLECT_CONTRACT);
  spec.set_device("cpu");
  Console console(stdout, /*quiet=*/false);
  Collection collection(console);
  const v1::RunEnd end = CarryOut(spec, options.service, console, collection).end;
  if (end.exit_code() != kExitOk) return OutsideRun(Conclude(end));
  if (end.contract().empty()) return Complain("the coordinator sent no contract", kExitInternal);

  if (path.empty()) path = absl::StrCat("contract-", collection.version(), ".json");
  if (const absl::Status status = WriteFile(path, end.contract()); !status.ok()) {
    return Complain(status.message(), kExitFailed);
  }
  console.Print(
      absl::StrCat("Wrote the contract of PyTorch ", collection.version(), " to ", path.string()));
  return kExitOk;
}

}  // namespace

void AddContractsCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<CollectOptions>();
  CLI::App* command =
      app.add_subcommand("contracts", "Work with the record of what a PyTorch's CPU supports")
          ->require_subcommand(1)
          ->add_subcommand("collect", "Run every operator on CPU, and write the contract");
  command->add_option("-o,--output", options->output, "Default: ./contract-VERSION.json")
      ->type_name("FILE");
  AddServiceFlags(*command, options->service.server, options->service.worker.python);
  command->callback([options, &exit_code] { exit_code = Collect(*options); });
}

}  // namespace torchcts
