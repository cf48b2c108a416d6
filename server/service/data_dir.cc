#include "server/service/data_dir.h"

#include <absl/cleanup/cleanup.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/time/clock.h>

#include "proto/shared/files.h"
#include "proto/shared/platform.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/service/access.h"
#include "server/service/tls.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

absl::Status InitTls(const fs::path& folder, const InitOptions& options, std::ostream& out) {
  if (!options.certificates.empty()) {
    ASSIGN_OR_RETURN(const TlsIdentity own, LoadTlsIdentity(options.certificates, options.key));
    RETURN_IF_ERROR(SaveTlsIdentity(folder, own));
    out << "TLS: copied your certificate and key to " << folder.string() << ".\n";
    return absl::OkStatus();
  }
  std::error_code ignored;
  if (options.hosts.empty() && fs::exists(folder / kCertificateFile, ignored)) {
    out << "TLS: kept the certificate in " << folder.string() << ". --host makes a new one.\n";
    return absl::OkStatus();
  }
  std::vector<std::string> hosts = options.hosts;
  hosts.insert(hosts.end(), {HostName(), "localhost", "127.0.0.1", "::1"});
  ASSIGN_OR_RETURN(const TlsIdentity issued, IssueTlsIdentity(folder, hosts));
  RETURN_IF_ERROR(SaveTlsIdentity(folder, issued));
  out << "TLS: made a certificate for " << absl::StrJoin(hosts, ", ")
      << ".\n  Clients and workers need a copy of " << (folder / kAuthorityFile).string()
      << " as TORCHCTS_CA_FILE.\n";
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<Descriptor> LockDataDir(const fs::path& folder) {
  const std::string what = absl::StrCat("cannot use the data directory ", folder.string());
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) return absl::ErrnoToStatus(error.value(), what);
  absl::StatusOr<Descriptor> lock = TryLock(folder / "lock");
  if (!absl::IsAlreadyExists(lock.status())) return lock;
  return absl::FailedPreconditionError(absl::StrCat(
      what, ": another torchctsd is using it; stop that one, or use another --data-dir"));
}

absl::Status InitDataDir(const fs::path& folder, const InitOptions& options, std::ostream& out) {
  ASSIGN_OR_RETURN(const Descriptor lock, LockDataDir(folder));
  ASSIGN_OR_RETURN(const auto store,
                   Store::Open(folder / kStoreName, Store::Durability::kPowerLoss));
  RETURN_IF_ERROR(InitTls(folder / kTlsFolder, options, out));
  ASSIGN_OR_RETURN(const std::unique_ptr<Access> access, Access::Load(*store));
  if (access->has_admin() && !options.new_admin_token) {
    out << "Tokens: kept. If the admin's is lost, --new-admin-token makes another.\n";
    return absl::OkStatus();
  }
  ASSIGN_OR_RETURN(const v1::CreateTokenResponse token, access->Create("admin", v1::ROLE_ADMIN));
  // To a file, since a service manager would log what is printed.
  const fs::path file = folder / "admin.token";
  RETURN_IF_ERROR(WriteFile(file, token.secret() + "\n"));
  out << "Tokens: wrote an admin's to " << file.string()
      << ".\n  With it as TORCHCTS_TOKEN_FILE, `torchcts tokens create` makes the others.\n";
  return absl::OkStatus();
}

absl::Status RestoreDataDir(const fs::path& folder, const fs::path& backup, std::ostream& out) {
  ASSIGN_OR_RETURN(const Descriptor lock, LockDataDir(folder));
  const fs::path store = folder / kStoreName;
  const fs::path draft = folder / "restoring.sqlite";
  std::error_code error;
  const absl::Cleanup tidy = [&] { fs::remove(draft, error); };
  fs::copy_file(backup, draft, fs::copy_options::overwrite_existing, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot copy " + backup.string());
  fs::permissions(draft, fs::perms::owner_read | fs::perms::owner_write, error);
  if (const absl::Status whole = Store::Verify(draft); !whole.ok()) {
    return absl::InvalidArgumentError(absl::StrCat(
        backup.string(), " is not a whole backup, so nothing was changed (", whole.message(), ")"));
  }
  RETURN_IF_ERROR(SyncFile(draft));
  const std::string aside = absl::StrCat(store.string(), ".replaced-", RandomId());
  for (const char* suffix : {"-wal", ""}) {
    if (!fs::exists(store.string() + suffix, error)) continue;
    fs::rename(store.string() + suffix, aside + suffix, error);
    if (error) return absl::ErrnoToStatus(error.value(), "cannot move " + store.string());
    if (*suffix == '\0') out << "The old store is now " << aside << ".\n";
  }
  fs::rename(draft, store, error);
  if (error) return absl::ErrnoToStatus(error.value(), "cannot write " + store.string());
  out << "Restored " << store.string() << ". Tokens are as they were at the backup.\n";
  return SyncFile(store);
}

}  // namespace torchcts
