#include "proto/rpc/address.h"

#include <absl/strings/ascii.h>
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <arpa/inet.h>
#include <sys/un.h>

#include <algorithm>

namespace torchcts {
namespace {

absl::StatusOr<Address> ParseSocket(std::string_view path) {
  std::error_code error;
  Address address = {.socket = std::filesystem::absolute(path, error).lexically_normal()};
  if (error) return absl::InvalidArgumentError(absl::StrCat("unix:", path, ": ", error.message()));
  constexpr size_t kMaxBytes = sizeof(sockaddr_un::sun_path) - 1;
  if (address.socket.native().size() > kMaxBytes) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the socket path %s has %d bytes, and the system allows %d; use a shorter one",
        address.socket.string(), address.socket.native().size(), kMaxBytes));
  }
  // gRPC would take it for a list of sockets, even escaped.
  if (address.socket.native().find(',') != std::string::npos) {
    return absl::InvalidArgumentError(
        absl::StrCat("the socket path ", address.socket.string(), " has a comma; use one without"));
  }
  return address;
}

bool IsHost(const std::string& host, bool bracketed) {
  in6_addr ignored = {};
  if (bracketed) return inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
  return !host.empty() && std::ranges::all_of(host, [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '-' || c == '_';
  });
}

}  // namespace

bool Address::is_loopback() const {
  in_addr number = {};
  return host == "localhost" || host == "::1" ||
         (inet_pton(AF_INET, host.c_str(), &number) == 1 && ntohl(number.s_addr) >> 24 == 127);
}

std::string Address::HostPort() const {
  return host.find(':') == std::string::npos ? absl::StrCat(host, ":", port)
                                             : absl::StrCat("[", host, "]:", port);
}

std::string Address::ToString() const {
  return is_tcp() ? absl::StrCat(tls ? "" : "tcp://", HostPort()) : "unix:" + socket.string();
}

std::string Address::ToUri() const {
  if (is_tcp()) return "dns:///" + HostPort();
  return absl::StrReplaceAll(ToString(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  text = absl::StripAsciiWhitespace(text);
  if (text.starts_with("unix:") && text.size() > 5) return ParseSocket(text.substr(5));
  const std::string lower = absl::AsciiStrToLower(text);
  std::string_view rest = lower;
  Address address = {.tls = !absl::ConsumePrefix(&rest, "tcp://")};
  const size_t colon = rest.rfind(':');
  std::string_view host = rest.substr(0, colon);
  const bool bracketed = host.starts_with('[') && host.ends_with(']');
  address.host = bracketed ? host.substr(1, host.size() - 2) : host;
  if (colon == std::string_view::npos || !IsHost(address.host, bracketed) ||
      !absl::SimpleAtoi(rest.substr(colon + 1), &address.port) || address.port < 0 ||
      address.port > 65535) {
    return absl::InvalidArgumentError(
        absl::StrFormat("the address \"%s\" is none of HOST:PORT (with TLS), unix:PATH, and "
                        "tcp://127.0.0.1:PORT (with no TLS)",
                        text));
  }
  if (!address.tls && !address.is_loopback()) {
    return absl::InvalidArgumentError(
        absl::StrCat(text, " would send tokens in the clear; tcp:// is for loopback, so use ",
                     address.HostPort(), ", which has TLS"));
  }
  return address;
}

}  // namespace torchcts
