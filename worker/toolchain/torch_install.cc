#include "worker/toolchain/torch_install.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <sys/stat.h>

#include <set>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// Enough to import PyTorch from a slow network disk.
constexpr absl::Duration kPythonLimit = absl::Minutes(5);
constexpr char kNameAnother[] = "name another interpreter with --python or TORCHCTS_PYTHON";

// An editable install has several folders.
constexpr char kPrintTorchFolders[] = R"(import importlib.util, sys
if sys.version_info < (3, 10):
    sys.exit("it is Python %d.%d, and 3.10 or later is needed" % sys.version_info[:2])
spec = importlib.util.find_spec("torch")
print(*(spec and (spec.submodule_search_locations or [spec.origin]) or []), sep="\n"))";

absl::StatusOr<std::string> RunPython(std::vector<std::string> command) {
  ASSIGN_OR_RETURN(
      const Captured run,
      RunAndCapture({.command = std::move(command), .expendable = true}, {.limit = kPythonLimit}));
  if (run.exit.ok()) return run.out;
  const std::string_view words = absl::StripAsciiWhitespace(run.err);
  return absl::FailedPreconditionError(absl::StrCat(
      "it ",
      run.timed_out ? "took over " + absl::FormatDuration(kPythonLimit) : run.exit.Describe(),
      words.empty() ? "" : ":\n", TextTail(words, 2000)));
}

}  // namespace

absl::StatusOr<TorchInstall> LocateTorch(const std::string& python) {
  const absl::StatusOr<std::string> printed = RunPython({python, "-c", kPrintTorchFolders});
  if (!printed.ok()) {
    return absl::FailedPreconditionError(absl::StrCat("cannot use the interpreter ", python, " (",
                                                      printed.status().message(), "); ",
                                                      kNameAnother));
  }
  const std::vector<std::string> folders = absl::StrSplit(*printed, '\n', absl::SkipEmpty());
  std::error_code error;
  for (const std::string& folder : folders) {
    const TorchInstall torch = {python, fs::absolute(folder, error) / "lib"};
    if (fs::exists(torch.library(), error)) return torch;
  }
  if (folders.empty()) {
    return absl::FailedPreconditionError(
        absl::StrCat(python, " has no PyTorch; install it there, or ", kNameAnother));
  }
  // Its own account of what is wrong tells more than a missing file does.
  RETURN_IF_ERROR(RunWithTorch({python}, "").status());
  return absl::FailedPreconditionError(absl::StrCat(
      "the `torch` that ", python, " imports, ", folders.back(),
      ", has no lib/libtorch_cpu.so; install PyTorch again, or leave the folder that hides it"));
}

absl::StatusOr<std::string> TorchDigest(const TorchInstall& torch) {
  struct stat file = {};
  if (stat(torch.library().c_str(), &file) != 0) {
    return absl::ErrnoToStatus(errno, "cannot read " + torch.library().string());
  }
  // Reading hundreds of megabytes is too slow for every run, so a digest is kept while its file is.
  const fs::path memo = CacheDir() / "digests" / Sha256(torch.library().native());
  const std::string stamp = absl::StrCat(file.st_ino, " ", file.st_size, " ", file.st_ctim.tv_sec,
                                         ".", file.st_ctim.tv_nsec, " ");
  thread_local std::string last;  // For when the cache is read-only.
  const std::string kept = last.starts_with(stamp) ? last : ReadFile(memo).value_or("");
  if (kept.starts_with(stamp) && kept.size() == stamp.size() + Sha256("").size()) {
    return kept.substr(stamp.size());
  }
  ASSIGN_OR_RETURN(std::string digest, Sha256OfFile(torch.library()));
  std::error_code ignored;
  fs::create_directories(memo.parent_path(), ignored);
  last = stamp + digest;
  WriteFile(memo, last).IgnoreError();
  return digest;
}

std::string SamplesDigest(const TorchInstall& torch) {
  const fs::path folder = torch.library_dir.parent_path() / "testing" / "_internal";
  std::set<fs::path> files = {folder / "common_methods_invocations.py"};
  std::error_code ignored;
  for (const auto& entry : fs::recursive_directory_iterator(folder / "opinfo", ignored)) {
    if (entry.path().extension() == ".py") files.insert(entry.path());
  }
  std::string digests;
  for (const fs::path& file : files) digests += Sha256OfFile(file).value_or("");
  return Sha256(digests);
}

absl::StatusOr<fs::path> TorchIncludeDir(const TorchInstall& torch) {
  std::error_code error;
  // A wheel keeps its headers in the package; conda links the package to its environment's lib/.
  for (const fs::path& libraries :
       {torch.library_dir, fs::canonical(torch.library(), error).parent_path()}) {
    const fs::path folder = libraries.parent_path() / "include";
    if (fs::exists(folder / "ATen" / "core" / "Tensor.h", error)) return folder;
  }
  return absl::FailedPreconditionError(
      absl::StrCat("the PyTorch in ", torch.library_dir.parent_path().string(),
                   " has no C++ headers in include/; install it again with them"));
}

absl::StatusOr<std::string> RunWithTorch(const TorchInstall& torch, const std::string& statements,
                                         const std::vector<std::string>& arguments) {
  // What a backend prints or breaks as the interpreter ends is of no concern.
  std::vector<std::string> command = {torch.python, "-c",
                                      absl::StrCat("import os, sys, torch\nprint()\n", statements,
                                                   "\nsys.stdout.flush()\nos._exit(0)")};
  command.insert(command.end(), arguments.begin(), arguments.end());
  const absl::StatusOr<std::string> printed = RunPython(std::move(command));
  if (!printed.ok()) {
    return absl::FailedPreconditionError(
        absl::StrCat("`import torch` does not work in ", torch.python, "; mend that, or ",
                     kNameAnother, ". When tried, ", printed.status().message()));
  }
  const std::string_view lines = absl::StripTrailingAsciiWhitespace(*printed);
  return std::string(lines.substr(lines.rfind('\n') + 1));
}

}  // namespace torchcts
