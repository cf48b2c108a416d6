#include "cli/manifest_file/python_manifest.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <iostream>

#include "proto/shared/paths.h"
#include "proto/shared/process.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"

namespace torchcts {
namespace {

// Enough to import PyTorch and a backend from a slow network disk.
constexpr absl::Duration kTimeLimit = absl::Minutes(5);
constexpr size_t kMaxOutputBytes = size_t{16} << 20;

absl::StatusOr<Captured> RunScript(const std::filesystem::path& path,
                                   const std::filesystem::path& python, const std::string& mode) {
  const std::filesystem::path script = ShareDir() / "client_python" / "evaluate_manifest.py";
  // -B: leave no __pycache__ beside the user's files.
  absl::StatusOr<Captured> run = RunAndCapture(
      {.command = {python, "-B", script, path, mode}, .environment = {{"PYTHONSAFEPATH", {}}}},
      {.limit = kTimeLimit, .max_bytes = kMaxOutputBytes});
  if (run.ok()) return run;
  return absl::FailedPreconditionError(
      absl::StrCat(path.string(), " needs Python: ", run.status().message(),
                   "; name an interpreter with --python or TORCHCTS_PYTHON"));
}

}  // namespace

absl::StatusOr<std::string> EvaluatePythonManifest(const std::filesystem::path& path,
                                                   const std::filesystem::path& python) {
  ASSIGN_OR_RETURN(Captured run, RunScript(path, python, "stand-in"));
  if (run.out == "real-torch\n") {
    ASSIGN_OR_RETURN(run, RunScript(path, python, "real-torch"));
  }
  std::cerr << TerminalSafe(run.err) << (run.err.empty() || run.err.ends_with('\n') ? "" : "\n");
  std::string_view answer = run.out;
  if (absl::ConsumePrefix(&answer, "ok\n")) return std::string(answer);
  if (absl::ConsumePrefix(&answer, "error\n")) return absl::InvalidArgumentError(answer);
  std::string why = absl::StrCat(run.exit.Describe(), " before the manifest was read");
  if (run.timed_out) why = absl::StrCat("did not finish it in ", absl::FormatDuration(kTimeLimit));
  if (answer.size() >= kMaxOutputBytes) why = "gave a manifest that is far too large";
  return absl::InvalidArgumentError(absl::StrCat(path.string(), ": ", python.string(), " ", why));
}

}  // namespace torchcts
