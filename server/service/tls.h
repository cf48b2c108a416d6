// The coordinator's certificate, in the folder tls/ of its data directory.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <string>
#include <vector>

namespace torchcts {

// As PEM.
struct TlsIdentity {
  std::string certificates;
  std::string key;
};

inline constexpr char kAuthorityFile[] = "ca.pem";
inline constexpr char kCertificateFile[] = "server.pem";
inline constexpr char kKeyFile[] = "server.key";

// Refuses a key that is not the certificate's, and a certificate that has expired.
absl::StatusOr<TlsIdentity> LoadTlsIdentity(const std::filesystem::path& certificates,
                                            const std::filesystem::path& key);

absl::Status SaveTlsIdentity(const std::filesystem::path& folder, const TlsIdentity& identity);

// For these names and addresses, signed by the folder's own authority, which is made if need be.
absl::StatusOr<TlsIdentity> IssueTlsIdentity(const std::filesystem::path& folder,
                                             const std::vector<std::string>& hosts);

}  // namespace torchcts
