// `torchcts record`: runs a script with the recorder in each of its Python processes.
#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <cstdlib>
#include <memory>

#include "cli/commands.h"
#include "cli/console.h"
#include "cli/exit_code.h"
#include "cli/interrupts.h"
#include "cli/journals.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "server/report/draft_file.h"
#include "server/report/failure_text.h"
#include "worker/executor/recording/names.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// As a shell has them.
constexpr int kExitCannotStart = 127;
constexpr int kExitBySignal = 128;

struct RecordOptions {
  std::string name;
  std::vector<std::string> command;
};

// Checked before the script runs, which may take hours.
absl::StatusOr<fs::path> OutputPath(std::string name) {
  if (name.empty() || name.ends_with('/'))
    return absl::InvalidArgumentError("a recording needs a name");
  if (!name.ends_with(recording::kExtension)) name += recording::kExtension;
  if (!IsReplaceable(name)) return absl::InvalidArgumentError(name + " is not a plain file");
  std::error_code ignored;
  RETURN_IF_ERROR(EnsureWritableFolder(fs::absolute(name, ignored).parent_path()));
  return name;
}

// A terminal sends its Ctrl-C to the script as well.
bool CameFromTerminal(int signal) {
  return signal == SIGINT && std::ranges::any_of(std::array{0, 1, 2}, [](int descriptor) {
           return tcgetpgrp(descriptor) == getpgrp();
         });
}

// Returns its exit code.
absl::StatusOr<int> RunScript(const std::vector<std::string>& command, const fs::path& journals) {
  std::string path = ShareDir() / "client_python" / "recorder";
  if (const char* own = std::getenv("PYTHONPATH"); own != nullptr && *own != '\0')
    absl::StrAppend(&path, ":", own);
  ASSIGN_OR_RETURN(const std::shared_ptr<Process> script,
                   Process::Spawn({.command = command,
                                   .environment = {{"PYTHONPATH", path},
                                                   {"TORCHCTS_RECORD_INTO", journals},
                                                   // Compiled code makes no calls.
                                                   {"TORCHDYNAMO_DISABLE", "1"},
                                                   {"TORCH_COMPILE_DISABLE", "1"},
                                                   {"CUDA_VISIBLE_DEVICES", ""}},
                                   .descriptors = {{0, 0}, {1, 1}, {2, 2}},
                                   .foreground = true}));
  RelayInterrupts([script](int signal) {
    if (!CameFromTerminal(signal)) script->Signal(signal);
  });
  const ProcessExit exit = *script->Wait();
  return exit.signal != 0 ? kExitBySignal + exit.signal : exit.code;
}

void Summarise(const MergedJournals& merged, const fs::path& output, int exit_code) {
  Console console(stderr, /*quiet=*/true);
  console.Print(absl::StrFormat("Recorded %s of %s, %d distinct, in %s (%d KB)",
                                Plural(merged.calls, "call"),
                                Plural(std::ssize(merged.operators), "operator"), merged.entries,
                                output.string(), merged.text.size() / 1024 + 1));
  for (const auto& [op, why] : merged.unreplayable) {
    console.Print(absl::StrCat("warning: calls of ", op, " are only counted: ", why),
                  Color::kYellow);
  }
  if (exit_code != 0) {
    console.Print(absl::StrCat("warning: the script ended with exit code ", exit_code,
                               ", so the recording may lack some of the model's calls"),
                  Color::kYellow);
  }
  const std::string words[] = {"torchcts", "run", "--recording", output};
  console.Print("Replay it with: " + ShellCommand(words));
}

int Record(const RecordOptions& options) {
  const absl::StatusOr<fs::path> output = OutputPath(options.name);
  if (!output.ok())
    return Complain(absl::StrCat(output.status().message(), "; give another -o"), kExitUsage);
  std::error_code no_folder, ignored;
  std::string journals = fs::absolute(fs::temp_directory_path(no_folder) / "torchcts-XXXXXX");
  if (no_folder || mkdtemp(journals.data()) == nullptr)
    return Complain("cannot make a temporary folder; set TMPDIR to one with room", kExitInternal);
  const absl::Cleanup tidy = [&] { fs::remove_all(journals, ignored); };

  const absl::StatusOr<int> exit_code = RunScript(options.command, journals);
  if (!exit_code.ok()) return Complain(exit_code.status().message(), kExitCannotStart);
  const int failure = *exit_code != 0 ? *exit_code : kExitFailed;
  const absl::StatusOr<MergedJournals> merged = MergeJournals(journals, *exit_code);
  if (!merged.ok()) return Complain(merged.status().message(), failure);
  if (merged->entries == 0) {
    return Complain(merged->met_pytorch
                        ? "nothing was recorded, since the script called no operator"
                        : "nothing was recorded: the command did not import PyTorch, or its Python "
                          "ignored PYTHONPATH, as with -E, -I or -S",
                    failure);
  }
  if (const absl::Status written = WriteFile(*output, merged->text); !written.ok())
    return Complain(written.message(), failure);
  Summarise(*merged, *output, *exit_code);
  return *exit_code;
}

}  // namespace

void AddRecordCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<RecordOptions>();
  CLI::App* command = app.add_subcommand(
      "record", "Run a script on CPU, and record its operator calls for `run --recording`");
  command->add_option("-o,--output", options->name, "Write NAME.recording")
      ->type_name("NAME")
      ->required();
  command->add_option("COMMAND", options->command, "After --, as in: -- python script.py ARGS")
      ->required();
  command->positionals_at_end();
  command->callback([options, &exit_code] { exit_code = Record(*options); });
}

}  // namespace torchcts
