// A coordinator's web pages: the queue and the workers, and each run's report. All are read-only.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>

#include "server/service/daemon.h"
#include "server/web/http_server.h"

namespace torchcts {

// Every request needs a viewer's token. `daemon` must outlive the result.
absl::StatusOr<std::unique_ptr<HttpServer>> ServeSite(const Address& address,
                                                      const std::filesystem::path& data_dir,
                                                      Daemon& daemon);

}  // namespace torchcts
