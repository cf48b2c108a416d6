// Shows what a run depends on, each with its remedy if it is wrong. It changes nothing.
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <absl/strings/strip.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <memory>
#include <nlohmann/json.hpp>

#include "cli/commands.h"
#include "cli/exit_code.h"
#include "cli/lab_command.h"
#include "cli/manifest_file/manifest_file.h"
#include "cli/run_options.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/platform.h"
#include "proto/shared/process.h"
#include "proto/shared/text.h"
#include "proto/shared/version.h"
#include "server/manifest/manifest.h"
#include "server/plan/contract.h"
#include "torchcts/v1/lab_service.pb.h"
#include "worker/toolchain/compiler.h"
#include "worker/toolchain/executor_cache.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

// The samples of every dtype take about half of this.
constexpr uint64_t kRoomForACache = uint64_t{1} << 30;

struct DoctorOptions {
  std::string manifest;
  std::string device;
  std::string backend_library;
  std::string python;
  std::string server;
};

class Doctor {
 public:
  explicit Doctor(const DoctorOptions& options)
      : options_(options),
        python_(options.python.empty() ? DefaultPython().string() : options.python) {}

  int Examine() {
    Fine("torchcts", absl::StrCat(kVersion, ", in ", BinDir().string()));
    CheckManifestFile();
    // With a server, all the rest is its workers' concern.
    if (options_.server.empty()) {
      if (CheckInterpreter()) {
        CheckExecutor();
        CheckContract();
        CheckBackend();
      }
      CheckCache();
    }
    CheckServer();
    CheckClash();
    return problems_ == 0 ? kExitOk : kExitFailed;
  }

 private:
  void Show(std::string_view mark, std::string_view subject, std::string_view text, Color color) {
    console_.Print(
        absl::StrFormat("%-7s %-12s %s", mark, subject,
                        absl::StrReplaceAll(text, {{"\n", "\n" + std::string(21, ' ')}})),
        color);
  }
  void Fine(std::string_view subject, std::string_view text) {
    Show("ok", subject, text, Color::kNone);
  }
  void Warn(std::string_view subject, std::string_view text) {
    Show("warning", subject, text, Color::kYellow);
  }
  bool Wrong(std::string_view subject, std::string_view text) {
    ++problems_;
    Show("wrong", subject, text, Color::kRed);
    return false;
  }
  std::string Fact(const char* name) const { return facts_.value(name, ""); }

  void CheckManifestFile() {
    const absl::StatusOr<ManifestFile> file =
        LoadManifestFile({.path = options_.manifest, .python = options_.python});
    const absl::StatusOr<Manifest> manifest = file.ok() ? ParseManifest(file->json) : file.status();
    if (!manifest.ok()) {
      Wrong("manifest",
            absl::StrCat(manifest.status().message(), "\nSee `torchcts check-manifest`."));
    } else {
      manifest_ = *manifest;
      Fine("manifest",
           file->is_default ? "none here, so the minimal template" : file->path.string());
    }
    if (!options_.device.empty()) manifest_.device_name = options_.device;
    if (options_.device == "cpu") manifest_.backend_import.clear();
  }

  bool CheckInterpreter() {
    const absl::StatusOr<Captured> run = RunAndCapture(
        {.command = {python_, "-B", ShareDir() / "client_python" / "inspect_backend.py",
                     manifest_.backend_import, options_.backend_library, manifest_.device_name},
         .environment = {{"PYTHONSAFEPATH", std::nullopt}},
         .expendable = true},
        {.limit = absl::Minutes(5)});
    if (run.ok()) {
      for (std::string_view line : absl::StrSplit(run->out, '\n')) {
        if (absl::ConsumePrefix(&line, "torchcts-facts ")) facts_.update(json::parse(line));
      }
      death_ = absl::StrCat("the interpreter ", run->timed_out ? "hung" : run->exit.Describe(),
                            "\n", TextTail(absl::StripAsciiWhitespace(run->err), 500));
    }
    const absl::StatusOr<TorchInstall> torch = LocateTorch(python_);
    if (!facts_.contains("python")) {
      return Wrong("interpreter", torch.ok() ? death_ : torch.status().message());
    }
    Fine("interpreter", absl::StrCat("Python ", Fact("python"), ", ", Fact("executable")));
    if (!facts_.value("numpy", false)) {
      Wrong("numpy", "PyTorch's samples need it. Run: " + python_ + " -m pip install numpy");
    }
    if (!torch.ok()) return Wrong("PyTorch", torch.status().message());
    if (!facts_.contains("torch")) {
      return Wrong("PyTorch",
                   absl::StrCat("`import torch` fails: ", facts_.value("torch_error", death_),
                                "\nInstall it again, or name another --python."));
    }
    Fine("PyTorch", absl::StrCat(Fact("torch"), ", in ", Fact("torch_dir")));
    torch_ = *torch;
    return true;
  }

  void CheckExecutor() {
    const absl::StatusOr<ExecutorLibrary> library = FindExecutor(torch_);
    if (!library.ok()) {
      Wrong("executor", library.status().message());
      return;
    }
    executor_is_ready_ = library->ready;
    const absl::StatusOr<Compiler> compiler = FindCompiler();
    const absl::Status headers = TorchIncludeDir(torch_).status();
    if (compiler.ok()) {
      Fine("compiler", compiler->version);
    } else if (library->ready) {
      Fine("compiler", "none, and none is needed until PyTorch changes");
    } else {
      Wrong("compiler", compiler.status().message());
    }
    if (const absl::Status loads =
            library->ready ? CheckLoads(torch_, library->path) : absl::OkStatus();
        !loads.ok()) {
      Wrong("executor",
            absl::StrCat(loads.message(), "\nThen delete ", library->path.parent_path().string()));
    } else if (library->ready) {
      Fine("executor", library->path.string());
    } else if (headers.ok()) {
      Fine("executor", "not built yet; the first run builds it, as does `torchcts prepare`");
    } else {
      Wrong("executor", headers.message());
    }
  }

  void CheckContract() {
    const auto found = FindContract(ReleaseContractDir(), CollectedContractDir(), Fact("torch"));
    if (found.ok()) {
      Fine("contract", found->contract.pytorch_version() +
                           (found->is_local ? ", collected locally" : ", packaged"));
    } else {
      Wrong("contract", found.status().message());
    }
  }

  void CheckBackend() {
    const std::string& module =
        options_.backend_library.empty() ? manifest_.backend_import : options_.backend_library;
    if (!facts_.contains("backend")) {
      Wrong("backend",
            absl::StrCat(module, " does not load: ", facts_.value("backend_error", death_),
                         "\nInstall it for this PyTorch, or mend backend_import."));
      return;
    }
    Fine("backend", module.empty() ? "no backend_import" : module + " loads");
    std::vector<std::string> devices;
    for (const auto& [name, count] : facts_.value("devices", std::map<std::string, int>())) {
      devices.push_back(name == "cpu" ? name : absl::StrCat(name, " (", count, ")"));
    }
    const std::string list = absl::StrJoin(devices, ", ");
    if (devices.empty() || facts_.contains("device_error")) {
      Wrong("devices", absl::StrCat("cannot use ", manifest_.device_name, ": ",
                                    facts_.value("device_error", death_), "\nFound: ", list,
                                    ". Check its driver, device_name and backend_import."));
    } else if (manifest_.device_name == "auto" && devices.size() != 2) {
      Warn("devices", list + "; \"auto\" needs just one accelerator, so run with --device");
    } else {
      Fine("devices", list);
    }
  }

  void CheckCache() {
    std::error_code error;
    fs::path existing = CacheDir();
    while (!fs::exists(existing, error) && existing.has_relative_path()) {
      existing = existing.parent_path();
    }
    uint64_t used = 0;
    for (const char* part : {"executors", "corpus", "catalogs", "contracts"}) {
      for (const auto& entry : fs::recursive_directory_iterator(CacheDir() / part, error)) {
        if (entry.is_regular_file(error)) used += entry.file_size(error);
      }
    }
    const uint64_t room = fs::space(existing, error).available;
    const std::string text = absl::StrCat(CacheDir().string(), ", ", used >> 20, " MB");
    constexpr char kRemedy[] = "; set TORCHCTS_CACHE_DIR to a folder that you can write";
    if (!fs::is_directory(existing, error) || access(existing.c_str(), W_OK) != 0) {
      if (executor_is_ready_ && used > 0) {
        Warn("cache", absl::StrCat(text, ", is read-only. For what it lacks", kRemedy));
      } else {
        Wrong("cache", absl::StrCat(text, ", cannot be written", kRemedy));
      }
    } else if (room < kRoomForACache) {
      Warn("cache", absl::StrCat(text, ", has only ", room >> 20, " MB of room", kRemedy));
    } else {
      Fine("cache", text);
    }
  }

  void CheckServer() {
    if (options_.server.empty()) return Fine("server", "none named, so each run starts its own");
    const absl::StatusOr<std::unique_ptr<Lab>> lab = OpenLab(options_.server);
    const absl::StatusOr<v1::ListWorkersResponse> list =
        lab.ok() ? (*lab)->AskAll<v1::ListWorkersResponse>(v1::ListWorkersRequest()) : lab.status();
    if (!list.ok()) {
      Wrong("server", std::string(list.status().message()));
      return;
    }
    const auto workers = std::ranges::count_if(list->workers(), &v1::WorkerInfo::connected);
    Fine("server", absl::StrCat(options_.server, " answers, and has ", Plural(workers, "worker")));
  }

  void CheckClash() {
    constexpr char kWayOut[] = "To use both, unpack our tarball and give it --python.";
    if (!Fact("peer").empty() && facts_.value("beside_peer", false)) {
      Wrong("name", absl::StrCat("TorchCTS ", Fact("peer"),
                                 " is installed beside torchctsd, and "
                                 "each overwrites the other's `torchcts`.\nUninstall both, and "
                                 "install one again. ",
                                 kWayOut));
      return;
    }
    const char* path = std::getenv("PATH");
    for (const std::string_view folder : absl::StrSplit(path != nullptr ? path : "", ':')) {
      const fs::path program = fs::path(folder) / "torchcts";
      std::error_code error;
      if (!fs::is_regular_file(program, error) || access(program.c_str(), X_OK) != 0) continue;
      // A wheel's command is a short script that names its package.
      if (fs::equivalent(program, ProgramPath(), error) ||
          ReadFile(program, 4096).value_or("").find("from torchctsd") != std::string::npos) {
        break;
      }
      return Warn("name",
                  absl::StrCat("`torchcts` on PATH is another program, ", program.string(),
                               ", such as TorchCTS.\nCall this one as ", ProgramPath().string()));
    }
    Fine("name", "no other `torchcts` is in the way");
  }

  const DoctorOptions& options_;
  const std::string python_;
  Console console_{stdout, /*quiet=*/true};
  int problems_ = 0;
  Manifest manifest_;
  json facts_ = json::object();
  // How the interpreter ended, for when a fact is missing.
  std::string death_;
  TorchInstall torch_;
  bool executor_is_ready_ = false;
};

}  // namespace

void AddDoctorCommand(CLI::App& app, int& exit_code) {
  const auto options = std::make_shared<DoctorOptions>();
  CLI::App* command = app.add_subcommand("doctor", "Check all that a run depends on");
  command->add_option("--manifest", options->manifest, "Default: the one that `run` would use")
      ->type_name("PATH");
  command->add_option("--device", options->device, "Default: the manifest's device_name")
      ->type_name("NAME");
  command->add_option("--backend-library", options->backend_library, "As for `run`")
      ->type_name("FILE");
  AddServiceFlags(*command, options->server, options->python);
  command->callback([options, &exit_code] { exit_code = Doctor(*options).Examine(); });
}

}  // namespace torchcts
