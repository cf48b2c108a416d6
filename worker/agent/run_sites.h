// The wheels and files that runs bring, each run's in a folder of its own in the cache. The
// worker's environment is never changed.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <set>
#include <string>

#include "proto/shared/descriptor.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

class RunSites {
 public:
  using Download = absl::FunctionRef<absl::Status(const std::filesystem::path& file)>;

  RunSites(std::string python, std::function<bool()> cancelled);

  // The folder for Python's path. A run's wheel is installed only once. InvalidArgument if
  // the wheel is at fault.
  absl::StatusOr<std::filesystem::path> Install(const std::string& run_id, const v1::Wheel& wheel,
                                                Download download);
  // The folder of a run's custom code or recordings. A task brings the files unless the run is
  // among runs().
  absl::StatusOr<std::filesystem::path> Write(
      const std::string& run_id,
      const google::protobuf::RepeatedPtrField<v1::CustomCode::File>& files);
  void Remove(const std::string& run_id);
  const std::set<std::string>& runs() const { return runs_; }

  // For any thread, in a process that is about to exit.
  void RemoveAll() const;

 private:
  absl::Status Claim();
  std::filesystem::path FolderOf(const std::string& run_id) const;
  absl::Status Unpack(const std::filesystem::path& file, const std::filesystem::path& site) const;

  const std::string python_;
  const std::function<bool()> cancelled_;
  // This process's own. Its lock file lies beside it.
  const std::filesystem::path folder_;
  Descriptor lock_;
  std::set<std::string> runs_;
};

}  // namespace torchcts
