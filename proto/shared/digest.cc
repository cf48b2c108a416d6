#include "proto/shared/digest.h"

#include <absl/strings/escaping.h>
#include <openssl/evp.h>

#include <array>
#include <fstream>
#include <memory>

namespace torchcts {

Hasher::Hasher() : context_(EVP_MD_CTX_new(), EVP_MD_CTX_free) {
  EVP_DigestInit_ex(context_.get(), EVP_sha256(), nullptr);
}

void Hasher::Add(std::string_view bytes) {
  EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size());
}

std::string Hasher::Finish() {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  EVP_DigestFinal_ex(context_.get(), digest.data(), &size);
  return absl::BytesToHexString({reinterpret_cast<const char*>(digest.data()), size});
}

std::string Sha256(std::string_view bytes) {
  Hasher hasher;
  hasher.Add(bytes);
  return hasher.Finish();
}

absl::StatusOr<std::string> Sha256OfFile(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string block(size_t{1} << 16, '\0');
  Hasher hasher;
  while (file.read(block.data(), std::ssize(block)) || file.gcount() > 0) {
    hasher.Add({block.data(), static_cast<size_t>(file.gcount())});
  }
  if (!file.eof()) return absl::ErrnoToStatus(errno, "cannot read " + path.string());
  return hasher.Finish();
}

}  // namespace torchcts
