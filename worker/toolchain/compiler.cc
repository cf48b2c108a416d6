#include "worker/toolchain/compiler.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <wordexp.h>

#include <cstdlib>
#include <filesystem>

#include "proto/shared/paths.h"
#include "proto/shared/process.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

using Command = std::vector<std::string>;

constexpr char kRemedy[] =
    "install GCC 11, Clang 16 or later (`apt install g++`, `dnf install gcc-toolset-13`), or name "
    "one in CXX";

absl::StatusOr<Captured> RunCompiler(Command command, const Command& arguments) {
  command.insert(command.end(), arguments.begin(), arguments.end());
  return RunAndCapture({.command = std::move(command)}, {.limit = absl::Minutes(2)});
}

std::string FirstLine(std::string_view text) {
  return TextHead(text.substr(0, text.find('\n')), 300);
}

// As a shell would, unless the whole is a file's name. The build runs in another folder.
Command SplitCommand(const char* text) {
  std::error_code ignored;
  Command command = {text};
  if (wordexp_t words;
      !std::filesystem::exists(text, ignored) && wordexp(text, &words, WRDE_NOCMD) == 0) {
    if (words.we_wordc > 0) command.assign(words.we_wordv, words.we_wordv + words.we_wordc);
    wordfree(&words);
  }
  for (std::string& word : command) {
    if (word.find('/') != std::string::npos && std::filesystem::exists(word, ignored))
      word = std::filesystem::absolute(word, ignored);
  }
  return command;
}

// NotFound if it does not start.
absl::StatusOr<Compiler> TryCompiler(const Command& command) {
  const absl::StatusOr<Captured> named = RunCompiler(command, {"--version"});
  if (!named.ok()) return absl::NotFoundError(named.status().message());
  Compiler compiler = {command, FirstLine(named->out)};
  const absl::StatusOr<Captured> tried =
      RunCompiler(command, {"-std=c++20", "-w", "-fsyntax-only", "-x", "c++",
                            ShareDir() / "source" / "worker" / "executor" / "versions.h"});
  if (tried.ok() && tried->exit.ok()) return compiler;
  return absl::FailedPreconditionError(absl::StrCat(
      absl::StrJoin(command, " "), " (", compiler.version, ") is too old or cannot compile C++20: ",
      FirstLine(tried.ok() ? tried->err : tried.status().message())));
}

}  // namespace

absl::StatusOr<Compiler> FindCompiler() {
  std::vector<Command> candidates = {{"c++"}, {"g++"}, {"clang++"}};
  const char* named = std::getenv("CXX");
  const bool is_named = named != nullptr && *named != '\0';
  if (is_named) candidates = {SplitCommand(named)};
  std::string problem = "there is no C++ compiler on PATH";
  for (bool found = false; const Command& command : candidates) {
    absl::StatusOr<Compiler> compiler = TryCompiler(command);
    if (compiler.ok()) return compiler;
    if (found || (absl::IsNotFound(compiler.status()) && !is_named)) continue;
    found = true;
    problem = absl::StrCat(is_named ? "the compiler in CXX is of no use: " : "",
                           compiler.status().message());
  }
  return absl::FailedPreconditionError(absl::StrCat(
      "the executor must be compiled once for this PyTorch, but ", problem, "; ", kRemedy));
}

}  // namespace torchcts
