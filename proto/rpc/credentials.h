// What a client or a worker shows to a coordinator, and whom it trusts.
#pragma once

#include <absl/status/statusor.h>

#include <map>
#include <optional>
#include <string>

namespace torchcts {

inline constexpr char kTokenHeader[] = "authorization";
inline constexpr char kTokenScheme[] = "Bearer ";

struct Credentials {
  std::string token;  // Empty: none.
  // The certificates to trust, as PEM. Empty: the system's.
  std::string authorities;
};

// Takes TORCHCTS_TOKEN and TORCHCTS_TOKEN_FILE out of the environment, so that no child inherits
// them or reads them from /proc. Call it before any thread starts.
void HideToken();

// For a child that is one of our own programs.
std::map<std::string, std::optional<std::string>> TokenEnvironment();

// From those two, after HideToken(), and from TORCHCTS_CA_FILE. No error quotes the token.
absl::StatusOr<Credentials> LoadCredentials();

}  // namespace torchcts
