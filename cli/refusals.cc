#include "cli/refusals.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>

#include <CLI/CLI.hpp>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

struct Refusal {
  // Parted by spaces. One that ends in "*" stands for all that start so.
  std::string_view names;
  std::string_view advice;
};

constexpr Refusal kPytestFlags[] = {
    {"-m --markers", "select with -k, --suite, --dtype or --level"},
    {"-s --capture --show-capture", "what a backend prints is shown with each failure"},
    {"-r", "the summary lists failures; use --show-skips or --report-skips for the rest"},
    {"-l --showlocals --full-trace", "use --show-traceback"},
    {"--nf --sw --stepwise --lfnf --last-failed-no-failures",
     "use --last-failed or --failed-first, or give the ids of the cases to run"},
    {"-f --looponfail", "use --watch"},
    {"--ignore --ignore-glob", "use --deselect"},
    {"--timeout --timeout-method", "use --subprocess-timeout"},
    {"--forked --boxed", "use --subprocess-per-test"},
    {"--dist --tx --maxprocesses --max-worker-restart", "use -n"},
    {"--durations --durations-min", "use -v, which shows each case's time"},
    {"--color", "colour is used on a terminal only; set NO_COLOR=1 to turn it off"},
    {"--no-header --no-summary --verbosity --disable-warnings -W", "use -q or -v"},
    {"--html --json-report* --report-log --junit-prefix",
     "use --junitxml, or the files in --results-dir"},
    {"--pdb --trace", "use the failure's rerun command, which runs its one trial"},
    {"--reruns* --count", "trials are seeded, so run the failure's rerun command again"},
    {"-c -o --rootdir --override-ini --confcutdir", "settings come from --manifest"},
    {"-p --cache-clear --basetemp --import-mode --strict-markers --pyargs --cov* "
     "--runxfail --setup-* --fixtures",
     "there is no pytest underneath, so leave it out"},
};

const Refusal* Find(std::string_view name) {
  for (const Refusal& row : kPytestFlags) {
    for (std::string_view pattern : absl::StrSplit(row.names, ' ')) {
      const bool is_prefix = absl::ConsumeSuffix(&pattern, "*");
      if (is_prefix ? name.starts_with(pattern) : name == pattern) return &row;
    }
  }
  return nullptr;
}

std::string Suggestion(const CLI::App& command, std::string_view name) {
  std::vector<std::string> known;
  for (const CLI::Option* option : command.get_options()) {
    for (const std::string& flag : option->get_lnames()) known.push_back("--" + flag);
  }
  for (const CLI::App* child : command.get_subcommands({})) known.push_back(child->get_name());
  const std::vector<std::string_view> views(known.begin(), known.end());
  const std::string_view nearest = NearestName(name, views);
  return nearest.empty() ? "see --help" : absl::StrCat("did you mean ", nearest, "?");
}

}  // namespace

std::string ExplainUnknown(const CLI::App& command, std::string_view argument) {
  const bool is_flag = argument.starts_with('-');
  std::string_view name = argument;
  if (is_flag) name = name.substr(0, name.starts_with("--") ? name.find('=') : 2);
  const Refusal* row = Find(name);
  if (row != nullptr && command.get_option_no_throw("-k") != nullptr) {
    return absl::StrCat(name, " is a pytest flag that torchcts lacks; ", row->advice);
  }
  const std::string_view kind = command.get_subcommands({}).empty() ? "argument" : "command";
  return absl::StrCat("unknown ", is_flag ? "flag" : kind, " ", Quoted(name), "; ",
                      Suggestion(command, name));
}

}  // namespace torchcts
