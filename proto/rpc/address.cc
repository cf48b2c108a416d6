#include "proto/rpc/address.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/strip.h>
#include <sys/un.h>

namespace torchcts {

std::string Address::ToString() const { return absl::StrCat("unix:", socket.string()); }

std::string Address::ToUri() const {
  return absl::StrReplaceAll(ToString(), {{"%", "%25"}, {"?", "%3F"}, {"#", "%23"}});
}

absl::StatusOr<Address> ParseAddress(std::string_view text) {
  std::string_view path = text;
  if (!absl::ConsumePrefix(&path, "unix:") || path.empty()) {
    return absl::InvalidArgumentError(absl::StrFormat(
        "the address \"%s\" is not of the form unix:PATH. TCP is not offered, since the "
        "coordinator could not tell who is calling; to reach another machine, forward the socket "
        "with ssh -L",
        text));
  }
  std::error_code error;
  Address address = {.socket = std::filesystem::absolute(path, error).lexically_normal()};
  if (error) return absl::InvalidArgumentError(absl::StrCat(text, ": ", error.message()));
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

}  // namespace torchcts
