// Shell completions, made from the commands' own definitions so that they cannot fall behind.
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <map>
#include <memory>

#include "cli/commands.h"
#include "cli/manifest_file/manifest_file.h"
#include "cli/path_shape_flags.h"
#include "server/manifest/dtypes.h"

namespace torchcts {
namespace {

using Words = std::vector<std::string>;

// By the commands that lead there, as " contracts diff": the commands and flags that may follow.
void GatherWords(const CLI::App& command, const std::string& path,
                 std::map<std::string, Words>& words) {
  Words& own = words[path];
  for (const CLI::App* child : command.get_subcommands({})) {
    own.push_back(child->get_name());
    GatherWords(*child, absl::StrCat(path, " ", child->get_name()), words);
  }
  for (const CLI::Option* option : command.get_options()) {
    if (option->get_group().empty()) continue;  // Hidden.
    for (const std::string& name : option->get_lnames()) own.push_back("--" + name);
  }
}

std::map<std::string, Words> FlagValues() {
  std::map<std::string, Words> values = PathShapeFlagValues();
  values["--dtype"] = RecordedDtypes();
  values["--template"] = Words(std::begin(kTemplates), std::end(kTemplates));
  return values;
}

constexpr char kBash[] = R"script(_torchcts() {
  local command='' word words=''
  for word in "${COMP_WORDS[@]:1:COMP_CWORD-1}"; do
    case "$command $word" in @COMMANDS@) command="$command $word" ;; esac
  done
  case "$command" in
@WORDS@  esac
  case "${COMP_WORDS[COMP_CWORD-1]}" in
@VALUES@    --manifest | --python | --from-file | --results-dir | --junitxml | -o | --output) words='' ;;
    --output-dir | --corpus) words='' ;;
  esac
  COMPREPLY=($(compgen -W "$words" -- "${COMP_WORDS[COMP_CWORD]}"))
}
complete -o default -F _torchcts torchcts
)script";

std::string BashScript(const std::map<std::string, Words>& words) {
  const auto arms = [](const std::map<std::string, Words>& table) {
    std::string text;
    for (const auto& [key, list] : table) {
      absl::StrAppend(&text, "    '", key, "') words='", absl::StrJoin(list, " "), "' ;;\n");
    }
    return text;
  };
  Words commands;
  for (const auto& entry : words) commands.push_back(absl::StrCat("'", entry.first, "'"));
  return absl::StrReplaceAll(kBash, {{"@COMMANDS@", absl::StrJoin(commands, " | ")},
                                     {"@WORDS@", arms(words)},
                                     {"@VALUES@", arms(FlagValues())}});
}

std::string FishScript(const std::map<std::string, Words>& words) {
  const std::map<std::string, Words> values = FlagValues();
  std::string text;
  for (const auto& [path, list] : words) {
    const std::string when = path.empty()
                                 ? "__fish_use_subcommand"
                                 : "__fish_seen_subcommand_from" + path.substr(path.rfind(' '));
    for (const std::string& word : list) {
      absl::StrAppend(&text, "complete -c torchcts -n '", when, "' ",
                      word.starts_with("--") ? "-l " + word.substr(2) : "-f -a " + word);
      if (values.contains(word)) {
        absl::StrAppend(&text, " -x -a '", absl::StrJoin(values.at(word), " "), "'");
      }
      text += '\n';
    }
  }
  return text;
}

}  // namespace

void AddCompletionsCommand(CLI::App& app, int& /*exit_code*/) {
  const auto shell = std::make_shared<std::string>();
  CLI::App* command = app.add_subcommand("completions", "Print the completion script of a shell");
  command->add_option("shell", *shell)->required()->check(CLI::IsMember({"bash", "zsh", "fish"}));
  command->callback([shell, &app] {
    std::map<std::string, Words> words;
    GatherWords(app, "", words);
    if (*shell == "zsh") std::cout << "autoload -U +X bashcompinit && bashcompinit\n";
    std::cout << (*shell == "fish" ? FishScript(words) : BashScript(words));
  });
}

}  // namespace torchcts
