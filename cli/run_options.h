// The flags of `run` and `show-skips`, and the request that they make.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/earlier_results.h"
#include "cli/path_shape_flags.h"
#include "cli/session.h"
#include "torchcts/v1/run.pb.h"

namespace CLI {
class App;
}  // namespace CLI

namespace torchcts {

// As typed. MakeRequest() checks them.
struct RunOptions {
  std::vector<std::string> targets;
  std::vector<std::string> deselect;
  std::vector<std::string> dtypes;
  std::vector<std::string> recordings;
  std::string keyword;
  std::string suite;
  std::optional<std::string> level;
  std::optional<std::string> level_exact;
  std::optional<std::string> level_range;
  PathShapeOptions path_shapes;
  bool last_failed = false;
  bool failed_first = false;
  std::optional<std::string> budget;
  bool watch = false;
  std::vector<std::string> watch_paths;

  std::string device;
  std::string manifest;
  std::string python;
  std::string backend_library;
  std::string server;
  std::optional<std::string> workers;
  std::string compile_backend;
  bool validation = false;
  bool non_interactive = false;

  // For a named coordinator.
  std::string stored_manifest;
  std::string backend_wheel;
  std::vector<std::string> require;
  std::optional<std::string> priority;
  std::optional<std::string> worker_wait;
  std::string request_id;

  bool exit_first = false;
  std::optional<std::string> max_failures;
  std::optional<std::string> trial_timeout;
  std::optional<std::string> shrink_time;
  std::optional<std::string> max_tensor_size;
  std::optional<std::string> max_device_memory;
  std::string memory_mode = "balanced";
  std::string crash_rule_policy = "isolate";
  std::string adaptive_isolation = "auto";
  bool executor_per_case = false;
  bool no_fallback = false;
  bool run_pending = false;

  bool collect_only = false;
  bool show_skips = false;
  bool audit_crash_rules = false;
  bool report_skips = false;
  bool show_traceback = false;
  std::string traceback_style = "auto";
  int quiet = 0;
  int verbose = 0;
  std::string results_dir = "results";
  std::string junit_path;
  std::string baseline;
};

// What to run; how to show and keep it; and both, with what only `run` has.
void AddRequestFlags(CLI::App& command, RunOptions& options);
void AddOutputFlags(CLI::App& command, RunOptions& options);
void AddRunFlags(CLI::App& command, RunOptions& options);

// --server and --python, for every command that needs an executor.
void AddServiceFlags(CLI::App& command, std::string& server, std::string& python);

struct Request {
  v1::RunSpec spec;
  ServiceOptions service;
  // See RunFacts.
  std::vector<std::string> rerun_flags;
  // Empty for a stored manifest, and for the default one.
  std::filesystem::path manifest_file;
  // By flag or by the manifest.
  bool show_traceback = false;
  bool may_prompt = false;
  EarlierResults earlier;
};

// Loads the manifest, and says on the console what is worth knowing of it.
// OutOfRange: --last-failed has nothing to rerun.
absl::StatusOr<Request> MakeRequest(const RunOptions& options, Console& console);

// Says what MakeRequest() found wrong, and returns the exit code of `run` for it.
int RefuseRequest(const absl::Status& status);

// For showing a run that somebody has submitted.
Request RequestOf(const v1::RunSpec& spec, const std::string& server);

// CarryOut(), but where "auto" finds several accelerators it asks which, and tries again.
v1::RunEnd CarryOutRequest(const Request& request, Console& console, RunObserver& observer);

}  // namespace torchcts
