#include "worker/agent/workbench.h"

#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_split.h>

#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "worker/agent/child_executor.h"

namespace torchcts {

using Use = ExecutorPool::Use;

Workbench::Workbench(WorkbenchOptions options, std::function<bool()> cancelled)
    : options_(std::move(options)),
      cancelled_(std::move(cancelled)),
      forker_(options_.startup_limit, cancelled_),
      pool_({.spawn = [this] { return Spawn(); },
             .move_to_python =
                 [this] {
                   // Python cannot drive a device that has no module there.
                   if (NeedsPythonHost(loaded_) || !loaded_.library.empty()) return false;
                   return loaded_.in_python = true;
                 },
             .check_unchanged = [this] { return CheckUnchanged(); },
             .startup_limit = options_.startup_limit,
             .slow_to_start = NeedsPythonHost(options_.backend)}),
      own_files_(options_.backend),
      loaded_(options_.backend) {}

absl::StatusOr<ProcessOptions> Workbench::Command() {
  ExecutorLibrary library;
  if (NeedsPythonHost(loaded_)) {
    if (!torch_) {
      ASSIGN_OR_RETURN(torch_, LocateTorch(Interpreter(loaded_)));
    }
    // Each time, since an executor must never be loaded into a PyTorch that was rebuilt under it.
    ASSIGN_OR_RETURN(library, EnsureExecutor(*torch_, {options_.on_build_progress, cancelled_}));
  }
  return ExecutorCommand(loaded_, library);
}

absl::Status Workbench::Preload() {
  ASSIGN_OR_RETURN(const ProcessOptions command, Command());
  forker_.Preload(command);
  return absl::OkStatus();
}

absl::StatusOr<std::unique_ptr<Executor>> Workbench::Spawn() {
  ASSIGN_OR_RETURN(ProcessOptions command, Command());
  return SpawnExecutor(std::move(command), cancelled_, &forker_);
}

absl::Status Workbench::CheckUnchanged() {
  if (options_.is_private) return absl::OkStatus();
  BackendFiles* files = own_is_loaded_ ? &own_files_ : job_files_ ? &*job_files_ : nullptr;
  if (files == nullptr || files->Digest() == loaded_build_) return absl::OkStatus();
  return absl::AbortedError("the backend was rebuilt");
}

std::string Workbench::TorchBuild() const {
  return torch_ ? TorchDigest(*torch_).value_or("") : "";
}

void Workbench::Load(const Backend& backend, const std::string& build) {
  EndRun();
  pool_.Forget();
  loaded_ = backend;
  loaded_build_ = build;
  own_is_loaded_ = &backend == &options_.backend;
  job_files_.reset();
}

absl::StatusOr<v1::DeviceInfo> Workbench::Describe(Use use) {
  RETURN_IF_ERROR(pool_.Get(use).status());
  v1::DeviceInfo device = pool_.hello().device();
  device.set_hardware_key(HardwareKey(device, HostName(), SystemMemoryBytes()));
  device.set_system_memory_gb(static_cast<double>(UsableMemoryBytes()) / (1 << 30));
  device.set_backend_import(ValidUtf8(loaded_.import));
  device.set_backend_library(ValidUtf8(loaded_.library));
  device.set_backend_build(loaded_build_);
  if (device.device_name() == "cpu") device.set_cpu_model(CpuModel());
  return device;
}

absl::StatusOr<v1::DeviceInfo> Workbench::DescribeOwn() {
  // A private worker has one run, and its executor may be starting already.
  if (options_.is_private) return Describe(Use::kHost);
  const std::string build = own_files_.Digest();
  Load(options_.backend, build);
  own_build_ = build;
  absl::StatusOr<v1::DeviceInfo> device = Describe(Use::kHost);
  torch_build_ = TorchBuild();
  EndRun();
  return device;
}

absl::StatusOr<v1::DeviceInfo> Workbench::DescribeWithoutBackend(const std::string& device) {
  Load(
      {.device = "cpu", .python = options_.backend.python, .in_python = options_.backend.in_python},
      "");
  ASSIGN_OR_RETURN(v1::DeviceInfo info, Describe(Use::kHost));
  EndRun();
  const std::pair<std::string, std::string> parts = absl::StrSplit(device, ':');
  int index = 0;
  info.set_device_name(ValidUtf8(parts.first));
  info.set_device_index(absl::SimpleAtoi(parts.second, &index) ? index : 0);
  info.set_backend_import(ValidUtf8(options_.backend.import));
  if (parts.first != "cpu") info.clear_cpu_model();
  return info;
}

bool Workbench::IsStale() {
  if (torch_build_.empty()) torch_build_ = TorchBuild();
  return !options_.is_private &&
         (own_files_.Digest() != own_build_ || TorchBuild() != torch_build_);
}

absl::StatusOr<std::vector<std::string>> Workbench::ListDevices() {
  std::vector<std::string> types = {"auto"}, devices;
  for (size_t i = 0; i < types.size(); ++i) {
    Backend backend = options_.backend;
    backend.device = types[i];
    Load(backend, "");
    const absl::StatusOr<v1::DeviceInfo> found = Describe(Use::kHost);
    const auto& choices = pool_.refusal().device_choices();
    if (!found.ok() && (i > 0 || choices.empty())) return found.status();
    if (!found.ok()) types.insert(types.end(), choices.begin(), choices.end());
    for (int index = 0; found.ok() && index < found->device_count(); ++index) {
      devices.push_back(absl::StrCat(found->device_name(), ":", index));
    }
  }
  EndRun();
  return devices;
}

void Workbench::BeginRun(const v1::RunSettings& settings) {
  // Any other run gets a new executor, so that one run cannot harm the next.
  const bool keep = options_.is_private && !std::exchange(has_run_, true);
  if (!own_is_loaded_) Load(options_.backend, own_build_);
  if (!keep) EndRun();
  loaded_.in_python = options_.backend.in_python;
  pool_.BeginRun(settings, WasEverHealthy());
}

absl::StatusOr<v1::DeviceInfo> Workbench::BeginRun(const v1::RunSettings& settings,
                                                   const v1::Task::JobCode& code,
                                                   const std::string& site) {
  const Backend backend = {.device = options_.backend.device,
                           .python = options_.backend.python,
                           .import = code.backend_import(),
                           .site = site};
  Load(backend, code.wheel().sha256().substr(0, 16));
  if (!code.has_wheel()) loaded_build_ = job_files_.emplace(backend).Digest();
  const bool known_healthy = WasEverHealthy() || code.device().passed_health_check();
  pool_.BeginRun(settings, known_healthy);
  absl::StatusOr<v1::DeviceInfo> device = Describe(Use::kHost);
  const bool blame_device = device.ok() && known_healthy;
  if (device.ok()) device = Describe(Use::kDevice);
  if (device.ok()) device->set_passed_health_check(pool_.was_healthy());
  if (blame_device || !absl::IsFailedPrecondition(device.status())) return device;
  return absl::InvalidArgumentError(device.status().message());
}

void Workbench::EndRun() {
  pool_.Clear();
  forker_.Clear();
}

std::filesystem::path Workbench::HealthMark() const {
  if (options_.is_private) return {};
  const std::string_view device =
      std::string_view(loaded_.device).substr(0, loaded_.device.find(':'));
  return CacheDir() / "healthy" /
         Sha256(absl::StrCat(device, " ", loaded_build_, " ", Interpreter(loaded_), " ",
                             torch_build_));
}

bool Workbench::WasEverHealthy() const {
  std::error_code error;
  return std::filesystem::exists(HealthMark(), error);
}

void Workbench::NoteHealth() {
  if (options_.is_private || !pool_.was_healthy() || WasEverHealthy()) return;
  std::error_code error;
  std::filesystem::create_directories(HealthMark().parent_path(), error);
  WriteFile(HealthMark(), "").IgnoreError();  // Without it, a dead device's cases fail.
}

absl::Status Workbench::CheckHealth() {
  Load(options_.backend, own_build_);
  pool_.BeginRun({}, /*known_healthy=*/true);
  const absl::Status status = pool_.Get(Use::kDevice).status();
  EndRun();
  return status;
}

}  // namespace torchcts
