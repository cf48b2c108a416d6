#include "server/service/access.h"

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <openssl/rand.h>

#include <algorithm>

#include "proto/shared/clock.h"
#include "proto/shared/digest.h"
#include "proto/shared/log.h"
#include "proto/shared/random_id.h"
#include "proto/shared/status.h"
#include "server/manifest/names.h"

namespace torchcts {
namespace {

// The least role for each method. An admin is also a submitter, and a submitter also a viewer.
constexpr std::pair<std::string_view, v1::Role> kRules[] = {
    {"ReportProgress", v1::ROLE_WORKER}, {"LeaseTask", v1::ROLE_WORKER},
    {"FinishTask", v1::ROLE_WORKER},     {"UploadCatalog", v1::ROLE_WORKER},
    {"DownloadWheel", v1::ROLE_WORKER},  {"Leave", v1::ROLE_WORKER},
    {"WatchRun", v1::ROLE_VIEWER},       {"GetRun", v1::ROLE_VIEWER},
    {"ListRuns", v1::ROLE_VIEWER},       {"ListWorkers", v1::ROLE_VIEWER},
    {"GetManifest", v1::ROLE_VIEWER},    {"ListManifests", v1::ROLE_VIEWER},
    {"GetMetrics", v1::ROLE_VIEWER},     {"SubmitRun", v1::ROLE_SUBMITTER},
    {"CancelRun", v1::ROLE_SUBMITTER},   {"UploadWheel", v1::ROLE_SUBMITTER},
    {"PutManifest", v1::ROLE_SUBMITTER}, {"DrainWorkers", v1::ROLE_ADMIN},
    {"ResumeWorkers", v1::ROLE_ADMIN},   {"CreateToken", v1::ROLE_ADMIN},
    {"RevokeToken", v1::ROLE_ADMIN},     {"ListTokens", v1::ROLE_ADMIN},
    {"BackUp", v1::ROLE_ADMIN},
};

bool Covers(v1::Role role, v1::Role least) {
  if (role == v1::ROLE_WORKER || least == v1::ROLE_WORKER) return role == least;
  return role >= least;
}

std::string NameOf(v1::Role role) {
  return absl::AsciiStrToLower(v1::Role_Name(role).substr(sizeof("ROLE_") - 1));
}

}  // namespace

absl::Status CheckName(std::string_view what, std::string_view name) {
  constexpr size_t kMaxBytes = 64;
  const auto is_allowed = [](char c) {
    return absl::ascii_isalnum(c) || c == '.' || c == '_' || c == '-';
  };
  if (!name.empty() && name.size() <= kMaxBytes && std::ranges::all_of(name, is_allowed)) {
    return absl::OkStatus();
  }
  return absl::InvalidArgumentError(absl::StrCat(what, " is ", Quoted(name),
                                                 ", and must have 1 to ", kMaxBytes,
                                                 " letters, digits and \"._-\""));
}

absl::StatusOr<std::unique_ptr<Access>> Access::Load(Store& store) {
  std::unique_ptr<Access> access(new Access(store));
  absl::MutexLock lock(access->mu_);
  ASSIGN_OR_RETURN(access->tokens_, store.Tokens());
  for (size_t i = 0; i < access->tokens_.size(); ++i) {
    access->by_digest_[access->tokens_[i].sha256] = i;
  }
  return access;
}

bool Access::has_tokens() const {
  absl::ReaderMutexLock lock(mu_);
  return !tokens_.empty();
}

bool Access::has_admin() const {
  absl::ReaderMutexLock lock(mu_);
  return CountAdmins() > 0;
}

absl::StatusOr<Caller> Access::Authorize(std::string_view token, std::string_view method) const {
  const auto* rule = std::ranges::find(kRules, method, [](const auto& row) { return row.first; });
  if (rule == std::end(kRules)) {
    return absl::PermissionDeniedError(absl::StrCat("nobody may call ", method));
  }
  absl::ReaderMutexLock lock(mu_);
  if (tokens_.empty()) return Caller();
  if (token.empty()) {
    return absl::UnauthenticatedError(
        "this coordinator needs a token; set TORCHCTS_TOKEN or TORCHCTS_TOKEN_FILE");
  }
  const auto place = by_digest_.find(Sha256(token));
  if (place == by_digest_.end() || tokens_[place->second].info.revoked()) {
    return absl::UnauthenticatedError(
        absl::StrCat("the token ",
                     place == by_digest_.end() ? "is not one of this coordinator's" : "was revoked",
                     "; an admin makes one with `torchcts tokens create`"));
  }
  const v1::TokenInfo& info = tokens_[place->second].info;
  if (!Covers(info.role(), rule->second)) {
    return absl::PermissionDeniedError(
        absl::StrCat(method, " needs the role ", NameOf(rule->second), ", and the token of ",
                     info.name(), " has the role ", NameOf(info.role())));
  }
  return Caller{info.name(), info.id(), info.role() == v1::ROLE_ADMIN};
}

absl::StatusOr<v1::CreateTokenResponse> Access::Create(const std::string& name, v1::Role role) {
  RETURN_IF_ERROR(CheckName("the token's name", name));
  if (role == v1::ROLE_UNSPECIFIED || !v1::Role_IsValid(role)) {
    return absl::InvalidArgumentError("a token's role is viewer, submitter, worker or admin");
  }
  // Random enough that a plain digest of it tells nothing.
  std::string bytes(24, '\0');
  if (RAND_bytes(reinterpret_cast<unsigned char*>(bytes.data()), static_cast<int>(bytes.size())) !=
      1) {
    return absl::InternalError("the system gave no random bytes");
  }
  v1::CreateTokenResponse response;
  response.set_secret("tcts_" + absl::BytesToHexString(bytes));
  v1::TokenInfo& info = *response.mutable_token();
  info.set_id(RandomId());
  info.set_name(name);
  info.set_role(role);
  *info.mutable_create_time() = ToProto(absl::Now());
  const StoredToken token = {Sha256(response.secret()), info};

  absl::MutexLock writing(writing_);
  RETURN_IF_ERROR(store_.PutToken(token));
  LogInfo(absl::StrCat("token ", info.id(), " made for ", name, ", ", NameOf(role)));
  absl::MutexLock lock(mu_);
  by_digest_[token.sha256] = tokens_.size();
  tokens_.push_back(token);
  return response;
}

absl::Status Access::Revoke(const std::string& id) {
  absl::MutexLock writing(writing_);
  StoredToken token;
  {
    absl::ReaderMutexLock lock(mu_);
    const auto place =
        std::ranges::find(tokens_, id, [](const StoredToken& one) { return one.info.id(); });
    // Not quoted, since somebody may give the token for its id.
    if (place == tokens_.end()) {
      return absl::NotFoundError("no token has that id; `torchcts tokens` lists them");
    }
    token = *place;
    if (token.info.role() == v1::ROLE_ADMIN && !token.info.revoked() && CountAdmins() == 1) {
      return absl::FailedPreconditionError("that is the last admin token; create another first");
    }
  }
  token.info.set_revoked(true);
  RETURN_IF_ERROR(store_.PutToken(token));
  LogInfo(absl::StrCat("token ", id, " revoked"));
  absl::MutexLock lock(mu_);
  tokens_[by_digest_.at(token.sha256)] = token;
  return absl::OkStatus();
}

std::vector<v1::TokenInfo> Access::List() const {
  absl::ReaderMutexLock lock(mu_);
  std::vector<v1::TokenInfo> infos;
  infos.reserve(tokens_.size());
  for (const StoredToken& token : tokens_) infos.push_back(token.info);
  return infos;
}

int Access::CountAdmins() const {
  return static_cast<int>(std::ranges::count_if(tokens_, [](const StoredToken& token) {
    return token.info.role() == v1::ROLE_ADMIN && !token.info.revoked();
  }));
}

}  // namespace torchcts
