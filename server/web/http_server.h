// Answers GET and HEAD, one request to a connection. It knows nothing of what it serves.
#pragma once

#include <absl/status/statusor.h>

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "proto/rpc/address.h"
#include "server/service/tls.h"

namespace torchcts {

struct HttpRequest {
  // The path and the query, as they were sent.
  std::string target;
  std::string authorization;
};

struct HttpResponse {
  int status = 200;
  std::vector<std::pair<std::string, std::string>> headers;
  // Shared, so that many readers of a large page do not each hold a copy.
  std::shared_ptr<const std::string> body;
};

// It serves until it is destroyed, which waits for the calls of the handler that have begun.
class HttpServer {
 public:
  // The handler may block, and is called on this many threads.
  static constexpr int kHandlerThreads = 8;
  using Handler = std::function<HttpResponse(const HttpRequest&)>;

  static absl::StatusOr<std::unique_ptr<HttpServer>> Start(const Address& address,
                                                           const std::optional<TlsIdentity>& tls,
                                                           Handler handler);
  virtual ~HttpServer() = default;

  // With the port that it got.
  virtual std::string url() const = 0;
};

}  // namespace torchcts
