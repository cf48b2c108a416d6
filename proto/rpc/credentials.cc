#include "proto/rpc/credentials.h"

#include <absl/base/no_destructor.h>
#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "proto/shared/files.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

constexpr char kToken[] = "TORCHCTS_TOKEN";
constexpr char kTokenFile[] = "TORCHCTS_TOKEN_FILE";
constexpr char kCaFile[] = "TORCHCTS_CA_FILE";

std::map<std::string, std::optional<std::string>>& Hidden() {
  static absl::NoDestructor<std::map<std::string, std::optional<std::string>>> variables;
  return *variables;
}

absl::StatusOr<std::string> ReadNamedFile(std::string_view variable, const std::string& path) {
  absl::StatusOr<std::string> text = ReadFile(path, /*max_bytes=*/16 << 20);
  if (text.ok()) return text;
  return absl::InvalidArgumentError(absl::StrCat(variable, ": ", text.status().message()));
}

}  // namespace

void HideToken() {
  for (const char* name : {kToken, kTokenFile}) {
    char* value = std::getenv(name);
    if (value == nullptr) continue;
    if (*value != '\0') Hidden()[name] = value;
    unsetenv(name);
    std::memset(value, 0, std::strlen(value));
  }
}

std::map<std::string, std::optional<std::string>> TokenEnvironment() { return Hidden(); }

absl::StatusOr<Credentials> LoadCredentials() {
  constexpr size_t kMaxTokenBytes = 256;
  Credentials credentials;
  const auto& hidden = Hidden();
  const char* source = hidden.contains(kToken) ? kToken : kTokenFile;
  if (hidden.contains(kToken)) {
    credentials.token = *hidden.at(kToken);
  } else if (hidden.contains(kTokenFile)) {
    ASSIGN_OR_RETURN(credentials.token, ReadNamedFile(kTokenFile, *hidden.at(kTokenFile)));
  }
  absl::StripAsciiWhitespace(&credentials.token);
  if (credentials.token.size() > kMaxTokenBytes ||
      !std::ranges::all_of(credentials.token, absl::ascii_isgraph)) {
    return absl::InvalidArgumentError(absl::StrCat(
        source,
        " does not hold a token: that is one word of plain ASCII, which starts with tcts_"));
  }
  if (const char* path = std::getenv(kCaFile); path != nullptr && *path != '\0') {
    ASSIGN_OR_RETURN(credentials.authorities, ReadNamedFile(kCaFile, path));
    if (credentials.authorities.find("-----BEGIN CERTIFICATE-----") == std::string::npos) {
      return absl::InvalidArgumentError(absl::StrCat(
          kCaFile, ": ", path, " holds no PEM certificate; name a copy of the lab's tls/ca.pem"));
    }
  }
  return credentials;
}

}  // namespace torchcts
