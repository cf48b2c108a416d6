// Calls to a coordinator. Each method of the API has a request type of its own, so the request
// names the call, and callers need none of gRPC's headers.
#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>
#include <absl/time/time.h>
#include <google/protobuf/message.h>

#include <memory>
#include <string>

#include "proto/rpc/address.h"
#include "proto/rpc/credentials.h"

namespace torchcts {

struct Endpoint {
  Address address;
  Credentials credentials;
};

// The address, with the environment's credentials.
absl::StatusOr<Endpoint> FindEndpoint(std::string_view address);

// Whether the same call may work later. A coordinator that shuts down cancels its calls.
bool MayPass(const absl::Status& status);

// Its message, with the likely remedy where TLS is the cause.
std::string ExplainFailure(const absl::Status& status);

// Whether something listens on a Unix socket within `limit`; always true for TCP. Call it before
// the first call to a coordinator that may be starting: it notices within 2 ms, where gRPC's least
// back-off is 100.
bool AwaitListener(const Address& address, absl::Duration limit);

// Connects on first use, and again whenever the connection is lost. It repeats no call.
// Thread-safe.
class Connection {
 public:
  using Message = google::protobuf::Message;

  explicit Connection(const Endpoint& endpoint);
  ~Connection();

  absl::Status Call(const Message& request, Message& response, absl::Duration limit);
  // Reads each message into `response`, and calls `on_message`. Its error ends the call.
  absl::Status Download(const Message& request, Message& response,
                        absl::FunctionRef<absl::Status()> on_message);
  // Sends `request` each time that `fill` returns true.
  absl::Status Upload(const Message& request, absl::FunctionRef<bool()> fill, Message& response);

  // The calls under way, and all later ones, end as Cancelled.
  void Close();

  const Address& address() const { return address_; }

 private:
  struct State;
  class Context;

  Address address_;
  std::unique_ptr<State> state_;
};

}  // namespace torchcts
