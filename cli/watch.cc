#include "cli/watch.h"

#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>

#include <algorithm>

#include "cli/exit_code.h"
#include "cli/interrupts.h"
#include "cli/run.h"
#include "cli/run_follower.h"
#include "proto/shared/clock.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"
#include "worker/toolchain/backend_places.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

// Polled, since inotify misses what another machine writes to a shared disk.
constexpr absl::Duration kPollInterval = absl::Milliseconds(100);
// A linker or pip is taken to be done when it has written nothing for this long.
constexpr absl::Duration kQuietTime = absl::Milliseconds(300);

bool IsWithin(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path Resolved(const fs::path& path) {
  std::error_code ignored;
  return fs::weakly_canonical(fs::absolute(path, ignored), ignored);
}

class WatchedFiles {
 public:
  explicit WatchedFiles(const RunOptions& options)
      : trees_(options.watch_paths.begin(), options.watch_paths.end()),
        outputs_{Resolved(options.results_dir), Resolved(CacheDir())} {
    if (!options.junit_path.empty()) outputs_.push_back(Resolved(options.junit_path));
  }

  // Returns whether that is news. Places are never forgotten, since a package is gone for a moment
  // while it is installed again.
  bool AddBackendOf(const Request& request) {
    const WorkerOptions& worker = request.service.worker;
    std::vector<fs::path> found;
    if (request.service.server.empty() && worker.device != "cpu") {
      found = FindBackendPlaces(worker.python.empty() ? DefaultPython().string() : worker.python,
                                worker.backend_import);
    }
    found.insert(found.end(), {worker.backend_library, request.service.wheel});
    const size_t known = places_.size();
    for (const fs::path& place : found) {
      if (!place.empty() && std::ranges::count(places_, place) == 0) places_.push_back(place);
    }
    const fs::path before = std::exchange(manifest_, request.manifest_file);
    return before != manifest_ || places_.size() > known;
  }

  bool has_backend() const { return !places_.empty() || !trees_.empty(); }

  std::vector<fs::path> List() const {
    std::vector<fs::path> files = CodeFilesIn(places_);
    if (!manifest_.empty()) files.push_back(manifest_);
    for (const fs::path& tree : trees_) AddTree(Resolved(tree), files);
    std::ranges::sort(files);
    files.erase(std::ranges::unique(files).begin(), files.end());
    return files;
  }

  // From now on Changed() compares with the files as they are.
  void Mark() { marked_ = StampOf(List()); }

  // It spends at most a tenth of the time on looking.
  bool Changed() {
    const absl::Time now = SteadyNow();
    if (now < next_look_) return false;
    const bool changed = StampOf(List()) != marked_;
    next_look_ = now + std::max(kPollInterval, 10 * (SteadyNow() - now));
    return changed;
  }

  void AwaitChange() {
    while (!Changed()) absl::SleepFor(kPollInterval);
  }

  void AwaitQuiet() const {
    for (std::string now = StampOf(List());;) {
      absl::SleepFor(kQuietTime);
      const std::string before = std::exchange(now, StampOf(List()));
      if (now == before) return;
    }
  }

 private:
  // Less what a run writes, which would start the next, and what editors and git hide.
  void AddTree(const fs::path& tree, std::vector<fs::path>& files) const {
    std::error_code error, ignored;
    if (fs::is_regular_file(tree, ignored)) files.push_back(tree);
    for (fs::recursive_directory_iterator
             entry(tree, fs::directory_options::skip_permission_denied, error),
         end;
         !error && entry != end; entry.increment(error)) {
      const std::string name = entry->path().filename();
      const auto holds = [&](const fs::path& output) { return IsWithin(entry->path(), output); };
      if (name.starts_with('.') || name == "__pycache__" || std::ranges::any_of(outputs_, holds)) {
        entry.disable_recursion_pending();
      } else if (entry->is_regular_file(ignored)) {
        files.push_back(entry->path());
      }
    }
  }

  std::vector<fs::path> trees_;
  std::vector<fs::path> outputs_;
  std::vector<fs::path> places_;
  fs::path manifest_;
  std::string marked_;
  absl::Time next_look_ = absl::InfinitePast();
};

absl::Status CheckFlags(const RunOptions& options) {
  if (options.collect_only || options.show_skips || options.audit_crash_rules) {
    return absl::InvalidArgumentError("--watch runs cases; leave it out to list them");
  }
  if (!options.request_id.empty()) {
    return absl::InvalidArgumentError("--watch starts a new run each time; leave out --request-id");
  }
  for (const std::string& path : options.watch_paths) {
    if (std::error_code ignored; fs::exists(path, ignored)) continue;
    return absl::InvalidArgumentError(
        absl::StrCat("--watch-path: there is no file or folder ", Quoted(path)));
  }
  return absl::OkStatus();
}

// The files are marked before anything reads them, so no later write is missed.
absl::StatusOr<Request> NextRequest(const RunOptions& options, WatchedFiles& files,
                                    Console& console) {
  files.Mark();
  ASSIGN_OR_RETURN(Request request, MakeRequest(options, console));
  RETURN_IF_ERROR(CheckOutputs(options));
  if (files.AddBackendOf(request)) files.Mark();
  if (files.has_backend()) return request;
  return absl::InvalidArgumentError(
      options.server.empty()
          ? "--watch finds no file of the backend; name its module as the manifest's "
            "backend_import, or its files with --watch-path"
          : "--watch cannot see a lab's backend; give --backend-wheel or --watch-path");
}

}  // namespace

int WatchCases(const RunOptions& options) {
  if (const absl::Status status = CheckFlags(options); !status.ok()) return RefuseRequest(status);
  Console console(stdout, options.quiet > options.verbose);
  WatchedFiles files(options);
  for (bool is_first = true;; is_first = false) {
    const absl::Time started = absl::Now();
    bool outdated = false;
    if (absl::StatusOr<Request> request = NextRequest(options, files, console); request.ok()) {
      request->service.is_outdated = [&] { return outdated = outdated || files.Changed(); };
      const int exit_code = RunRequestToEnd(options, *request, started, console);
      if (WasInterrupted()) return kExitInterrupted;
      if (is_first && exit_code == kExitRunUsage) return exit_code;
    } else if (const int exit_code = RefuseRequest(request.status()); is_first) {
      return exit_code;
    }
    if (!outdated) {
      console.Print(
          absl::StrCat("Watching ", Plural(std::ssize(files.List()), "file"), ". Ctrl-C ends it."),
          Color::kBold);
      files.AwaitChange();
    }
    files.AwaitQuiet();
    console.Print("\nA file changed, so the cases run again.", Color::kBold);
  }
}

}  // namespace torchcts
