#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <string_view>

namespace torchcts {

// Where a coordinator listens: a Unix socket, or a TCP port.
struct Address {
  std::filesystem::path socket;  // Absolute. Empty for TCP.
  std::string host;              // An IPv6 one has no brackets.
  int port = 0;
  bool tls = false;

  bool is_tcp() const { return socket.empty(); }
  bool is_loopback() const;
  // "rig7:7410", "[::1]:7410"
  std::string HostPort() const;
  // As ParseAddress takes it.
  std::string ToString() const;
  // The same for gRPC, to listen on and to dial.
  std::string ToUri() const;
};

// Takes "unix:PATH", "HOST:PORT" for TLS, and "tcp://HOST:PORT" for loopback with no TLS. Anything
// else, and a path that no socket can have, is InvalidArgument.
absl::StatusOr<Address> ParseAddress(std::string_view text);

}  // namespace torchcts
