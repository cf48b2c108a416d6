#include "server/service/tls.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <arpa/inet.h>
#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include <memory>
#include <random>

#include "proto/rpc/address.h"
#include "proto/shared/files.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kAuthorityKeyFile[] = "ca.key";
constexpr uint64_t kMaxPemBytes = 1 << 20;
constexpr int64_t kDaySeconds = int64_t{24} * 3600;
constexpr int kValidDays = 3650;

template <typename T, auto Free>
using Owned = std::unique_ptr<T, std::integral_constant<decltype(Free), Free>>;
using Bio = Owned<BIO, BIO_free_all>;

struct Party {
  Owned<X509, X509_free> certificate;
  Owned<EVP_PKEY, EVP_PKEY_free> key;
};

Party Parse(const TlsIdentity& identity) {
  const auto open = [](const std::string& text) {
    return Bio(BIO_new_mem_buf(text.data(), static_cast<int>(text.size())));
  };
  pem_password_cb* const no_password = [](char*, int, int, void*) { return 0; };
  Party party;
  party.certificate.reset(
      PEM_read_bio_X509(open(identity.certificates).get(), nullptr, no_password, nullptr));
  party.key.reset(PEM_read_bio_PrivateKey(open(identity.key).get(), nullptr, no_password, nullptr));
  return party;
}

TlsIdentity Print(const Party& party) {
  const Bio bio(BIO_new(BIO_s_mem()));
  const auto drain = [&] {
    std::string text(BIO_ctrl_pending(bio.get()), '\0');
    BIO_read(bio.get(), text.data(), static_cast<int>(text.size()));
    return text;
  };
  TlsIdentity identity;
  PEM_write_bio_X509(bio.get(), party.certificate.get());
  identity.certificates = drain();
  PEM_write_bio_PrivateKey(bio.get(), party.key.get(), nullptr, nullptr, 0, nullptr, nullptr);
  identity.key = drain();
  return identity;
}

// With no `signer` it signs itself.
absl::StatusOr<Party> Issue(const std::string& name, const Party* signer,
                            const std::vector<std::pair<int, std::string>>& extensions) {
  Party party;
  party.certificate.reset(X509_new());
  party.key.reset(EVP_PKEY_Q_keygen(nullptr, nullptr, "EC", "P-256"));
  if (signer == nullptr) signer = &party;
  X509* const certificate = party.certificate.get();
  const Owned<X509_NAME, X509_NAME_free> subject(X509_NAME_new());
  X509_NAME_add_entry_by_txt(subject.get(), "CN", MBSTRING_ASC,
                             reinterpret_cast<const unsigned char*>(name.c_str()), -1, -1, 0);
  X509_set_version(certificate, X509_VERSION_3);
  ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), std::random_device()() + uint64_t{1});
  X509_gmtime_adj(X509_getm_notBefore(certificate), -kDaySeconds);  // Clocks differ.
  X509_gmtime_adj(X509_getm_notAfter(certificate), kValidDays * kDaySeconds);
  X509_set_subject_name(certificate, subject.get());
  X509_set_issuer_name(certificate, X509_get_subject_name(signer->certificate.get()));
  bool good = party.key && X509_set_pubkey(certificate, party.key.get()) == 1;
  X509V3_CTX context;
  X509V3_set_ctx(&context, signer->certificate.get(), certificate, nullptr, nullptr, 0);
  for (const auto& [id, value] : extensions) {
    const Owned<X509_EXTENSION, X509_EXTENSION_free> extension(
        X509V3_EXT_conf_nid(nullptr, &context, id, value.c_str()));
    good = good && extension && X509_add_ext(certificate, extension.get(), -1) == 1;
  }
  if (good && X509_sign(certificate, signer->key.get(), EVP_sha256()) > 0) return party;
  return absl::InternalError("OpenSSL could not make a certificate");
}

absl::StatusOr<Party> FindAuthority(const fs::path& folder) {
  std::error_code error;
  if (fs::exists(folder / kAuthorityFile, error)) {
    ASSIGN_OR_RETURN(const TlsIdentity kept,
                     LoadTlsIdentity(folder / kAuthorityFile, folder / kAuthorityKeyFile));
    return Parse(kept);
  }
  ASSIGN_OR_RETURN(Party authority, Issue("torchcts lab " + RandomId(), nullptr,
                                          {{NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
                                           {NID_key_usage, "critical,keyCertSign"},
                                           {NID_subject_key_identifier, "hash"}}));
  const TlsIdentity identity = Print(authority);
  fs::create_directories(folder, error);
  RETURN_IF_ERROR(WriteFile(folder / kAuthorityKeyFile, identity.key));
  RETURN_IF_ERROR(WriteFile(folder / kAuthorityFile, identity.certificates));
  fs::permissions(folder / kAuthorityFile, fs::perms::group_read | fs::perms::others_read,
                  fs::perm_options::add, error);
  return authority;
}

}  // namespace

absl::StatusOr<TlsIdentity> LoadTlsIdentity(const fs::path& certificates, const fs::path& key) {
  TlsIdentity identity;
  ASSIGN_OR_RETURN(identity.certificates, ReadFile(certificates, kMaxPemBytes));
  ASSIGN_OR_RETURN(identity.key, ReadFile(key, kMaxPemBytes));
  const Party party = Parse(identity);
  std::string problem;
  if (!party.certificate) {
    problem = certificates.string() + " holds no PEM certificate";
  } else if (!party.key) {
    problem = key.string() + " holds no PEM key, or one with a password";
  } else if (X509_check_private_key(party.certificate.get(), party.key.get()) != 1) {
    problem = absl::StrCat(key.string(), " is not the key of ", certificates.string());
  } else if (X509_cmp_current_time(X509_get0_notAfter(party.certificate.get())) < 0) {
    problem = certificates.string() + " has expired";
  }
  if (problem.empty()) return identity;
  return absl::FailedPreconditionError(problem);
}

absl::Status SaveTlsIdentity(const fs::path& folder, const TlsIdentity& identity) {
  std::error_code ignored;
  fs::create_directories(folder, ignored);
  RETURN_IF_ERROR(WriteFile(folder / kKeyFile, identity.key));
  return WriteFile(folder / kCertificateFile, identity.certificates);
}

absl::StatusOr<TlsIdentity> IssueTlsIdentity(const fs::path& folder,
                                             const std::vector<std::string>& hosts) {
  std::vector<std::string> names;
  for (const std::string& host : hosts) {
    in6_addr ignored = {};
    const bool is_number = inet_pton(AF_INET, host.c_str(), &ignored) == 1 ||
                           inet_pton(AF_INET6, host.c_str(), &ignored) == 1;
    if (!is_number && (host.find(':') != std::string::npos || !ParseAddress(host + ":0").ok())) {
      return absl::InvalidArgumentError(absl::StrCat(
          "--host is ", Quoted(host), ", and must be a name or an address, with no port"));
    }
    names.push_back(absl::StrCat(is_number ? "IP:" : "DNS:", host));
  }
  ASSIGN_OR_RETURN(const Party authority, FindAuthority(folder));
  ASSIGN_OR_RETURN(const Party server, Issue("torchctsd", &authority,
                                             {{NID_basic_constraints, "critical,CA:FALSE"},
                                              {NID_key_usage, "critical,digitalSignature"},
                                              {NID_ext_key_usage, "serverAuth"},
                                              {NID_authority_key_identifier, "keyid"},
                                              {NID_subject_alt_name, absl::StrJoin(names, ",")}}));
  return Print(server);
}

}  // namespace torchcts
