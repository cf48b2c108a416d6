// Who is calling, and what they may call.
#pragma once

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>
#include <absl/synchronization/mutex.h>

#include <memory>
#include <string>
#include <vector>

#include "server/store/store.h"

namespace torchcts {

struct Caller {
  // Both as for the one user of a coordinator with no tokens.
  std::string name = "local";
  std::string token_id;
  bool is_admin = true;
};

// For the names of tokens and manifests. InvalidArgument says what is allowed.
absl::Status CheckName(std::string_view what, std::string_view name);

// Thread-safe. No message quotes a token.
class Access {
 public:
  // `store` must outlive it.
  static absl::StatusOr<std::unique_ptr<Access>> Load(Store& store);

  // Whether any was ever made. Until then, whoever reaches the socket may do everything.
  bool has_tokens() const;
  bool has_admin() const;

  // `method` is as in "SubmitRun". One that has no rule is refused to all.
  absl::StatusOr<Caller> Authorize(std::string_view token, std::string_view method) const;

  absl::StatusOr<v1::CreateTokenResponse> Create(const std::string& name, v1::Role role);
  absl::Status Revoke(const std::string& id);
  // The oldest first.
  std::vector<v1::TokenInfo> List() const;

 private:
  explicit Access(Store& store) : store_(store) {}
  int CountAdmins() const ABSL_SHARED_LOCKS_REQUIRED(mu_);

  Store& store_;
  absl::Mutex writing_;  // Held across a write, which readers must not wait for.
  mutable absl::Mutex mu_;
  std::vector<StoredToken> tokens_ ABSL_GUARDED_BY(mu_);
  absl::flat_hash_map<std::string, size_t> by_digest_ ABSL_GUARDED_BY(mu_);
};

}  // namespace torchcts
