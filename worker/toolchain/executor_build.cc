#include "worker/toolchain/executor_build.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>
#include <absl/synchronization/mutex.h>

#include <algorithm>
#include <atomic>
#include <map>
#include <set>
#include <thread>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/platform.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "worker/toolchain/compiler.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using Command = std::vector<std::string>;

constexpr uint64_t kBytesPerCompiler = uint64_t{2} << 30;

fs::path SourceRoot() { return ShareDir() / "source"; }

// Relative to SourceRoot().
absl::StatusOr<std::set<fs::path>> SourceFiles() {
  std::set<fs::path> files;
  std::error_code error;
  for (const auto& entry :
       fs::recursive_directory_iterator(SourceRoot() / "worker" / "executor", error)) {
    const fs::path file = entry.path().lexically_relative(SourceRoot());
    if (file.extension() == ".cc" || file.extension() == ".h") files.insert(file);
  }
  if (!files.empty()) return files;
  return absl::FailedPreconditionError(absl::StrCat(
      "the executor's source is not in ", SourceRoot().string(), "; install torchctsd again"));
}

// Most of a file's cost is ATen's headers, so each folder is compiled as one unit.
absl::StatusOr<std::vector<std::string>> WriteUnits(const fs::path& folder) {
  ASSIGN_OR_RETURN(const std::set<fs::path> files, SourceFiles());
  std::map<std::string, std::string> texts;
  for (const fs::path& file : files) {
    if (file.extension() != ".cc" || file.filename() == "main.cc") continue;
    absl::StrAppend(&texts[file.parent_path().filename()], "#include \"", file.string(), "\"\n");
  }
  std::vector<std::string> units;
  for (const auto& [name, text] : texts) {
    RETURN_IF_ERROR(WriteFile(folder / (name + ".cc"), text));
    units.push_back(name);
  }
  // The longest first, so that no core waits for the last.
  std::ranges::stable_sort(units, std::greater(),
                           [&](const std::string& name) { return texts[name].size(); });
  return units;
}

// A compiler's first error says more than its last.
std::string FirstErrors(std::string_view output) {
  const size_t line = output.rfind('\n', output.find("error"));
  if (line != std::string_view::npos && output.find("error") != std::string_view::npos) {
    output.remove_prefix(line + 1);
  }
  return TextHead(absl::StripAsciiWhitespace(output), 2000);
}

class Build {
 public:
  Build(const Compiler& compiler, fs::path folder, std::string version, int steps,
        const BuildListener& listener)
      : compiler_(compiler),
        folder_(std::move(folder)),
        version_(std::move(version)),
        steps_(steps),
        listener_(listener) {
    Report(0);
  }

  // Runs the compiler once for each set of arguments, as many at once as the machine has room for.
  absl::Status RunAll(const std::vector<Command>& jobs) {
    const auto room = std::min<uint64_t>(std::thread::hardware_concurrency(),
                                         UsableMemoryBytes() / kBytesPerCompiler);
    std::atomic<size_t> next = 0;
    std::vector<std::jthread> threads(std::clamp<size_t>(room, 1, jobs.size()));
    for (std::jthread& thread : threads) {
      thread = std::jthread([&] {
        for (size_t job; (job = next++) < jobs.size() && !IsOver();) Run(jobs[job]);
      });
    }
    threads.clear();
    const absl::MutexLock lock(mutex_);
    return status_;
  }

 private:
  bool IsOver() {
    const absl::MutexLock lock(mutex_);
    if (listener_.cancelled && listener_.cancelled()) {
      status_.Update(absl::CancelledError("the build was cancelled"));
    }
    return !status_.ok();
  }

  void Report(int done) const {
    if (!listener_.on_progress) return;
    listener_.on_progress(absl::StrCat("building the executor for PyTorch ", version_, ", once"),
                          done, steps_);
  }

  void Run(const Command& arguments) {
    ProcessOptions options = {.command = compiler_.command, .working_directory = folder_};
    options.command.insert(options.command.end(), arguments.begin(), arguments.end());
    // Whatever a killed compiler leaves goes with the folder.
    options.environment["TMPDIR"] = folder_;
    const absl::StatusOr<Captured> run =
        RunAndCapture(std::move(options), {.cancelled = [this] { return IsOver(); }});
    const absl::MutexLock lock(mutex_);
    if (run.ok() && run->exit.ok()) return Report(++done_);
    status_.Update(run.ok() ? Explain(*run) : run.status());
  }

  absl::Status Explain(const Captured& run) const {
    for (const char* words :
         {"No space left", "Disk quota exceeded", "File too large", "File size limit"}) {
      if (run.err.find(words) != std::string::npos) return absl::ResourceExhaustedError(words);
    }
    if (run.exit.signal == SIGKILL || run.err.find("Killed") != std::string::npos) {
      return absl::FailedPreconditionError(
          "the compiler was killed while it built the executor; it needs about 2 GB of memory");
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "the executor does not build for PyTorch ", version_, ": ", compiler_.version, " ",
        run.exit.Describe(), ". Try another compiler in CXX, or a newer torchctsd.\n",
        FirstErrors(run.err)));
  }

  const Compiler& compiler_;
  const fs::path folder_;
  const std::string version_;
  const int steps_;
  const BuildListener& listener_;

  absl::Mutex mutex_;
  int done_ ABSL_GUARDED_BY(mutex_) = 0;
  absl::Status status_ ABSL_GUARDED_BY(mutex_);
};

}  // namespace

absl::Status CheckLoads(const TorchInstall& torch, const fs::path& library) {
  constexpr char kLoad[] = R"(import ctypes
try:
    ctypes.CDLL(sys.argv[1])
    print("loaded")
except OSError as error:
    print(error))";
  ASSIGN_OR_RETURN(const std::string answer, RunWithTorch(torch, kLoad, {library}));
  if (answer == "loaded") return absl::OkStatus();
  return absl::FailedPreconditionError(absl::StrCat(
      torch.python, " cannot load the executor: ", answer,
      "; name a compiler in CXX that belongs to that interpreter's system or environment"));
}

absl::StatusOr<std::string> ExecutorSourceDigest() {
  ASSIGN_OR_RETURN(const std::set<fs::path> files, SourceFiles());
  std::string all;
  for (const fs::path& file : files) {
    ASSIGN_OR_RETURN(const std::string text, ReadFile(SourceRoot() / file));
    absl::StrAppend(&all, file.string(), "\n", text);
  }
  return Sha256(all);
}

absl::StatusOr<fs::path> BuildExecutor(const TorchInstall& torch, const fs::path& folder,
                                       const BuildListener& listener) {
  ASSIGN_OR_RETURN(const Compiler compiler, FindCompiler());
  ASSIGN_OR_RETURN(const fs::path headers, TorchIncludeDir(torch));
  ASSIGN_OR_RETURN(
      const std::string printed,
      RunWithTorch(torch, "print(int(torch.compiled_with_cxx11_abi()), torch.__version__)"));
  const auto [abi, version] = std::pair<std::string, std::string>(absl::StrSplit(printed, ' '));
  ASSIGN_OR_RETURN(const std::vector<std::string> units, WriteUnits(folder));

  const fs::path library = folder / "libtorchcts_executor.so";
  std::vector<Command> compiles;
  Command link = {"-shared", "-s", "-o", library};
  for (const std::string& unit : units) {
    // The time of a run goes to PyTorch, and -O2 would only double the build's.
    compiles.push_back({"-std=c++20", "-O1", "-fPIC", "-w", "-DNDEBUG",
                        "-D_GLIBCXX_USE_CXX11_ABI=" + abi, "-I", SourceRoot(), "-isystem", headers,
                        "-c", unit + ".cc", "-o", unit + ".o"});
    link.push_back(unit + ".o");
  }
  // No run path: the interpreter has loaded PyTorch by then, wherever it is installed.
  link.insert(link.end(), {"-L", torch.library_dir, "-ltorch_cpu", "-lc10", "-ldl"});

  Build build(compiler, folder, version, static_cast<int>(units.size()) + 1, listener);
  RETURN_IF_ERROR(build.RunAll(compiles));
  RETURN_IF_ERROR(build.RunAll({link}));
  RETURN_IF_ERROR(CheckLoads(torch, library));
  return library;
}

}  // namespace torchcts
