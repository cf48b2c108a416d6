#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "cli/commands.h"
#include "cli/compare/run_diff.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

constexpr size_t kListed = 50;

struct Section {
  std::string_view title;
  std::string_view counted_as;
};
// In the order of RunDiff::Kind.
constexpr Section kSections[] = {
    {"New failures", "newly failing"},
    {"Changed failures", "changed"},
    {"Fixed", "fixed"},
    {"Vanished", "vanished"},
    {"Appeared, and pass", "appeared"},
    {"Explained by the change of PyTorch", "explained by PyTorch"},
};
static_assert(std::size(kSections) == RunDiff::kKinds);

struct DiffOptions {
  std::string before;
  std::string after;
  bool all = false;
};

void PrintRun(std::string_view label, const RunOutcomes::Facts& facts, Console& console) {
  console.Print(absl::StrCat(label, ": ", facts.path.string(), " (", facts.device, ", PyTorch ",
                             facts.pytorch_version, facts.finished ? ")" : ", unfinished)"));
}

std::unique_ptr<Contract> ContractOf(const RunOutcomes& run, Console& console) {
  const std::string& version = run.facts().pytorch_version;
  absl::StatusOr<FoundContract> found =
      FindContract(ReleaseContractDir(), CollectedContractDir(), version);
  if (found.ok()) return std::make_unique<Contract>(std::move(found->contract));
  console.Print(absl::StrCat("warning: there is no usable contract of PyTorch ", version,
                             " here, so less is explained; `torchcts contracts collect` makes one"),
                Color::kYellow);
  return nullptr;
}

void PrintDiff(const RunDiff& diff, bool all, Console& console) {
  std::string totals;
  for (size_t kind = 0; kind < RunDiff::kKinds; ++kind) {
    const std::vector<RunDiff::Change>& changes = diff.changes[kind];
    absl::StrAppend(&totals, kind == 0 ? "" : ", ", changes.size(), " ",
                    kSections[kind].counted_as);
    if (changes.empty()) continue;
    const int64_t failing = std::ranges::count_if(changes, &RunDiff::Change::fails);
    if (kind == RunDiff::kByPyTorch) absl::StrAppend(&totals, " (", failing, " failing in B)");
    console.Print(absl::StrCat("\n", kSections[kind].title), Color::kBold);
    const size_t listed = all ? changes.size() : std::min(changes.size(), kListed);
    for (const RunDiff::Change& change : std::span(changes).first(listed)) {
      console.Print(absl::StrCat("  ", change.id, ": ", change.text));
    }
    if (listed < changes.size()) {
      console.Print(absl::StrCat("  and ", changes.size() - listed, " more, which --all lists"));
    }
  }
  console.Print(absl::StrCat("\n", totals));
  console.Print(absl::StrFormat(
      "%d alike (%d failing); %d not compared, since only one run has them whole (%d failing in B)",
      diff.same.cases, diff.same.failing, diff.not_compared.cases, diff.not_compared.failing));
}

absl::Status Diff(const DiffOptions& options) {
  ASSIGN_OR_RETURN(RunOutcomes before, RunOutcomes::Read(options.before));
  ASSIGN_OR_RETURN(RunOutcomes after, RunOutcomes::Read(options.after));
  if (before.facts().ours != after.facts().ours) {
    return absl::InvalidArgumentError(absl::StrCat(
        before.facts().ours ? options.after : options.before,
        " is TorchCTS's, whose cases have other ids than ours; give two results of one program"));
  }
  Console console(stdout, /*quiet=*/true);
  PrintRun("A", before.facts(), console);
  PrintRun("B", after.facts(), console);
  std::unique_ptr<Contract> contract_before, contract_after;
  if (before.facts().pytorch_version != after.facts().pytorch_version) {
    contract_before = ContractOf(before, console);
    contract_after = ContractOf(after, console);
  }
  PrintDiff(DiffRuns(before, after, contract_before.get(), contract_after.get()), options.all,
            console);
  return absl::OkStatus();
}

}  // namespace

void AddDiffCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<DiffOptions>();
  CLI::App* command = app.add_subcommand("diff", "Show what changed between two results");
  command->add_option("A", options->before, "The earlier result: a file, or a results directory")
      ->required();
  command->add_option("B", options->after, "The later one")->required();
  command->add_flag("--all", options->all, "List every case, and not just 50 of each kind");
  command->callback([options, &exit_code] {
    const absl::Status status = Diff(*options);
    exit_code = status.ok() ? kExitOk : Complain(status.message(), kExitFailed);
  });
}

}  // namespace torchcts
