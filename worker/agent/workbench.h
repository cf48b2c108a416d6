// A worker's executors, and which backend is in them: its own, or one that a run brings.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "torchcts/v1/worker_service.pb.h"
#include "worker/agent/backend.h"
#include "worker/agent/backend_files.h"
#include "worker/agent/executor_pool.h"
#include "worker/agent/forker.h"

namespace torchcts {

struct WorkbenchOptions {
  Backend backend;
  absl::Duration startup_limit = absl::Minutes(5);
  // It was started for one run, just now.
  bool is_private = false;
  // Hears how the executor's build goes, where one is needed.
  decltype(BuildListener::on_progress) on_build_progress;
};

// Errors are the pool's.
class Workbench {
 public:
  Workbench(WorkbenchOptions options, std::function<bool()> cancelled);

  ExecutorPool& pool() { return pool_; }

  // Begins to load PyTorch, and does not wait.
  absl::Status Preload();
  // Loads the worker's own backend as it is on disk now.
  absl::StatusOr<v1::DeviceInfo> DescribeOwn();
  // What can be told of the device while no backend drives it. `device` is as "npu:1".
  absl::StatusOr<v1::DeviceInfo> DescribeWithoutBackend(const std::string& device);
  // Whether PyTorch or the own backend has changed since DescribeOwn().
  bool IsStale();
  // Each accelerator, as "cuda:0".
  absl::StatusOr<std::vector<std::string>> ListDevices();

  void BeginRun(const v1::RunSettings& settings);
  // For a backend that the run brings. `site` holds its wheel, if it has one.
  // InvalidArgument if that backend is at fault.
  absl::StatusOr<v1::DeviceInfo> BeginRun(const v1::RunSettings& settings,
                                          const v1::Task::JobCode& code, const std::string& site);
  // Lets go of the device.
  void EndRun();
  // Call it after each task.
  void NoteHealth();
  // With the own backend, which must pass.
  absl::Status CheckHealth();

 private:
  absl::StatusOr<ProcessOptions> Command();
  absl::StatusOr<std::unique_ptr<Executor>> Spawn();
  absl::Status CheckUnchanged();
  std::string TorchBuild() const;
  // This file says that the loaded build has passed a health check on this machine, so that a
  // failed one is the device's fault. Empty where the build is not known.
  std::filesystem::path HealthMark() const;
  bool WasEverHealthy() const;
  void Load(const Backend& backend, const std::string& build);
  absl::StatusOr<v1::DeviceInfo> Describe(ExecutorPool::Use use);

  const WorkbenchOptions options_;
  const std::function<bool()> cancelled_;
  Forker forker_;
  ExecutorPool pool_;
  std::optional<TorchInstall> torch_;

  BackendFiles own_files_;
  std::string own_build_;
  std::string torch_build_;

  Backend loaded_;
  std::string loaded_build_;
  // Unset for a wheel, whose files nobody changes.
  std::optional<BackendFiles> job_files_;
  bool own_is_loaded_ = true;
  bool has_run_ = false;
};

}  // namespace torchcts
