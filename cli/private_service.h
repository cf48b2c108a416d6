#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "cli/inbox.h"
#include "proto/rpc/address.h"
#include "proto/shared/process.h"

namespace torchcts {

// What a private worker is started with. Empty strings are left to the worker.
struct WorkerOptions {
  std::string device;
  std::string python;
  std::string backend_import;
  std::string backend_library;
};

// A coordinator and workers for one run, in a temporary folder. They end, and the folder goes, with
// this object or with this process, however it dies.
class PrivateService {
 public:
  // Starts the coordinator. The inbox hears of each process that ends.
  static absl::StatusOr<std::unique_ptr<PrivateService>> Start(std::shared_ptr<Inbox> inbox);
  ~PrivateService();

  absl::Status AddWorker(const WorkerOptions& options);

  const Address& address() const { return address_; }

 private:
  using Obituary = std::function<News(const ProcessExit&)>;

  PrivateService(std::filesystem::path folder, std::shared_ptr<Inbox> inbox);
  absl::Status Spawn(std::vector<std::string> command, const std::filesystem::path& log,
                     Obituary obituary);

  std::filesystem::path folder_;
  Address address_;
  std::shared_ptr<Inbox> inbox_;
  // The coordinator first.
  std::vector<std::shared_ptr<Process>> processes_;
};

}  // namespace torchcts
