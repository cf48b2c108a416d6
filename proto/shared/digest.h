// SHA-256 digests, in hexadecimal.
#pragma once

#include <absl/status/statusor.h>

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace torchcts {

// For bytes that come piece by piece.
class Hasher {
 public:
  Hasher();
  void Add(std::string_view bytes);
  std::string Finish();

 private:
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> context_;
};

std::string Sha256(std::string_view bytes);

// Of a list of strings.
std::string Sha256OfParts(const auto& parts) {
  Hasher hasher;
  for (const auto& part : parts) hasher.Add(Sha256(part));
  return hasher.Finish();
}

// Of a file of any size. Errors name the path.
absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& path);

}  // namespace torchcts
