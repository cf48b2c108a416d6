// `torchcts path-shapes`.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <memory>
#include <set>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/lab_command.h"
#include "cli/path_shape_budget.h"
#include "cli/run.h"
#include "proto/shared/paths.h"
#include "server/plan/path_shape_filter.h"

namespace torchcts {
namespace {

using shapes::Json;
using shapes::Words;
using Cells = std::vector<Words>;

struct CorpusOptions {
  std::string folder;
  bool json = false;
  bool strict = false;
  bool enforce_targets = false;
  bool check_budget = false;
  bool require_cases = false;
  PathShapeOptions selectors;

  shapes::Corpus Read() const {
    return shapes::ReadCorpus(folder.empty() ? ShareDir() / shapes::kFolder
                                             : std::filesystem::path(folder));
  }
};

// What a command shows beside the findings.
struct View {
  Json json = Json::object();
  std::string text;
};

void Show(const CorpusOptions& options, const View& view) {
  if (options.json) {
    std::cout << view.json.dump(1, ' ', false, Json::error_handler_t::replace) << '\n';
  } else {
    Console(stdout, /*quiet=*/true).Print(view.text);
  }
}

View Totals(const shapes::Corpus& corpus) {
  const BudgetLine all = CountRows(corpus).back();
  return {{{"case_count", all.total_rows}, {"default_case_count", all.default_rows}},
          absl::StrCat(Plural(all.total_rows, "path shape"), ", of which ", all.default_rows,
                       " run by default")};
}

View Summary(const shapes::Corpus& corpus) {
  std::map<std::string, std::map<std::string, int>> counts;
  for (const shapes::Row& row : corpus.rows) {
    ++counts["semantic_level"][absl::StrCat(row.level.number)];
    ++counts["suite"][row.suite];
    for (const std::string& label : row.Labels()) {
      const size_t mark = label.find('=');
      ++counts[label.substr(0, mark)][label.substr(mark + 1)];
    }
  }
  counts.erase("case");
  View view = Totals(corpus);
  for (const auto& [key, values] : counts) {
    view.json["by_" + key] = values;
    Cells cells = {{key, "rows"}};
    for (const auto& [value, rows] : values) cells.push_back({value, absl::StrCat(rows)});
    absl::StrAppend(&view.text, view.text.ends_with('\n') ? "\n" : "\n\n", Table(cells, ""));
  }
  return view;
}

View BudgetTable(const shapes::Corpus& corpus) {
  View view = Totals(corpus);
  Cells cells = {{"family", "default", "target", "max", "heavy", "target", "total", "max"}};
  for (const BudgetLine& line : CountRows(corpus)) {
    const std::pair<const char*, int> numbers[] = {{"default", line.default_rows},
                                                   {"default_target", line.budget.default_target},
                                                   {"default_max", line.budget.default_max},
                                                   {"heavy", line.heavy_rows},
                                                   {"heavy_target", line.budget.heavy_target},
                                                   {"total", line.total_rows},
                                                   {"total_max", line.budget.total_max}};
    Words& row = cells.emplace_back(1, line.name);
    for (const auto& [key, number] : numbers) {
      view.json["budget"][line.name][key] = number;
      row.push_back(absl::StrCat(number));
    }
  }
  const shapes::Index& index = corpus.index;
  view.json["baseline"] = {{"cases", index.baseline},
                           {"default_percent", index.default_percent},
                           {"total_percent", index.total_percent}};
  absl::StrAppend(&view.text, "\nThe strict budget is ", index.default_percent, "% of ",
                  index.baseline, " by default, and ", index.total_percent, "% in all\n\n",
                  Table(cells, ""));
  return view;
}

int Check(const CorpusOptions& options, View (*describe)(const shapes::Corpus&)) {
  const shapes::Corpus corpus = options.Read();
  Words errors = corpus.problems;
  Words warnings;
  // Counts mean little while rows are left out.
  if (errors.empty()) {
    const auto add = [&](bool fatal, const Words& found) {
      Words& list = fatal ? errors : warnings;
      list.insert(list.end(), found.begin(), found.end());
    };
    const std::vector<BudgetLine> lines = CountRows(corpus);
    add(true, OverMaximums(lines));
    add(options.strict, OverShares(corpus.index, lines.back()));
    add(options.enforce_targets, UnderTargets(lines));
    add(options.check_budget, Contradictions(lines));
  }
  View view = describe(corpus);
  view.json.update({{"ok", errors.empty()}, {"errors", errors}, {"warnings", warnings}});
  Show(options, view);
  for (const std::string& warning : warnings) Complain("warning: " + warning, kExitOk);
  for (const std::string& error : errors) Complain(error, kExitFailed);
  return errors.empty() ? kExitOk : kExitFailed;
}

// With TorchCTS's fields; "dtypes" and "calls" are ours.
Json RowJson(const shapes::Row& row) {
  std::set<std::string> covers;
  Json calls = Json::array();
  for (const shapes::Call& call : row.calls) {
    covers.insert(call.overload);
    calls.push_back({{"name", row.Name(call)},
                     {"op", call.overload},
                     {"args", call.args},
                     {"backward", row.HasBackward(call)}});
  }
  return {{"case_id", row.id},
          {"runner", row.runner},
          {"family", row.family},
          {"suite", row.suite},
          {"semantic_level", row.level.number},
          {"level_reason", row.level.reason},
          {"categories", row.categories},
          {"resource_tier", row.tier},
          {"cost_class", row.cost_class},
          {"dtype", "torch." + row.dtypes.front()},
          {"dtypes", row.dtypes},
          {"dtype_group", row.dtype_group},
          {"model_role", row.role},
          {"branch_intent", row.intent},
          {"device_expectation", Json::object({{"cpu", "must_pass"}, {"default", "must_pass"}})},
          {"shape", row.shape},
          {"layout", row.layout.empty() ? "contiguous" : row.layout},
          {"stride_mode", row.layout.empty() ? "contiguous" : "strided"},
          {"reference", "cpu"},
          {"source_note", row.note},
          {"limits",
           {{"max_tensor_mb", shapes::Megabytes(row.memory.largest)},
            {"max_workspace_mb", shapes::Megabytes(row.memory.tensors + row.memory.workspace)}}},
          {"covers", covers},
          {"calls", calls}};
}

int List(const CorpusOptions& options) {
  const shapes::Corpus corpus = options.Read();
  v1::Selection selection;
  const absl::Status status = SelectPathShapes(options.selectors, corpus, selection);
  const absl::StatusOr<PathShapeFilter> filter =
      status.ok() ? PathShapeFilter::Create(selection) : status;
  if (!filter.ok()) {
    return Complain(filter.status().message(),
                    absl::IsInvalidArgument(filter.status()) ? kExitUsage : kExitFailed);
  }
  View view;
  view.json = Json::array();
  Cells cells = {{"case", "tier", "dtypes", "branch"}};
  for (const shapes::Row& row : corpus.rows) {
    const Words labels = row.Labels();
    v1::CaseInfo info;
    info.mutable_labels()->Assign(labels.begin(), labels.end());
    if (!filter->Check(info, /*named=*/false).reason.empty()) continue;
    if (options.json) view.json.push_back(RowJson(row));
    cells.push_back({row.id, row.tier, absl::StrJoin(row.dtypes, ","), row.intent});
  }
  view.text = Table(cells, "No path shape matches.");
  Show(options, view);
  if (cells.size() > 1 || !options.require_cases) return kExitOk;
  return Complain("the selectors match no path shape; drop one, or add --all-resource-tiers",
                  kExitFailed);
}

CLI::App* AddCorpusCommand(CLI::App& group, const char* name, const char* help,
                           CorpusOptions& options) {
  CLI::App* command = group.add_subcommand(name, help);
  command->add_flag("--json", options.json, "Print JSON");
  command
      ->add_option("--corpus", options.folder, "Read this folder instead of the installed corpus")
      ->type_name("DIR");
  return command;
}

void AddCheckCommands(CLI::App& group, int& exit_code) {
  const auto add = [&](const char* name, const char* help, const CorpusOptions& defaults,
                       View (*describe)(const shapes::Corpus&)) {
    const auto options = std::make_shared<CorpusOptions>(defaults);
    CLI::App* command = AddCorpusCommand(group, name, help, *options);
    command->add_flag("--strict-budget", options->strict,
                      "Fail if the corpus is over its share of the baseline");
    command->add_flag("--enforce-targets", options->enforce_targets,
                      "Fail if a family is short of its targets");
    command->callback([options, describe, &exit_code] { exit_code = Check(*options, describe); });
    return std::pair(command, options.get());
  };
  add("validate", "Check every row, and the budget", {.check_budget = true}, Totals);
  add("summary", "Count the rows by each selector", {}, Summary);
  const auto [budget, options] =
      add("budget", "Show each family against its budget", {.strict = true}, BudgetTable);
  budget->add_flag("--check", options->check_budget, "Fail if the budget contradicts itself");
  budget
      ->add_flag_callback(
          "--no-strict-budget", [strict = &options->strict] { *strict = false; },
          "Only warn of a corpus that is over its share of the baseline")
      ->excludes("--strict-budget");
}

}  // namespace

void AddPathShapesCommand(CLI::App& app, int& exit_code) {
  CLI::App* group =
      app.add_subcommand("path-shapes", "Inspect and run the shapes that aim at kernel branches")
          ->require_subcommand(1);
  AddCheckCommands(*group, exit_code);

  const auto listing = std::make_shared<CorpusOptions>();
  CLI::App* list = AddCorpusCommand(*group, "list", "List the selected rows", *listing);
  list->add_flag("--require-cases", listing->require_cases, "Fail if none is selected");
  AddPathShapeFlags(*list, listing->selectors);
  AddShortPathShapeFlags(*list, listing->selectors);
  list->callback([listing, &exit_code] { exit_code = List(*listing); });

  const auto options = std::make_shared<RunOptions>();
  options->path_shapes.only_path_shapes = true;
  CLI::App* run = group->add_subcommand("run", "Run the selected rows, by default to level 8");
  AddRunFlags(*run, *options);
  AddShortPathShapeFlags(*run, options->path_shapes);
  run->add_option("--output-dir", options->results_dir, "The same as --results-dir")
      ->type_name("DIR")
      ->take_last()
      ->group("OUTPUT");
  run->get_option("--level")->description("Levels 1 to N, of 8. Default: 8");
  run->callback([options, &exit_code] {
    if (!options->level && !options->level_exact && !options->level_range) options->level = "8";
    exit_code = RunCases(*options);
  });
}

}  // namespace torchcts
