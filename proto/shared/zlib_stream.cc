#include "proto/shared/zlib_stream.h"

#include <absl/strings/str_cat.h>
#include <zlib.h>

#include <memory>
#include <new>

namespace torchcts {

std::string Deflate(std::string_view bytes) {
  uLongf size = compressBound(bytes.size());
  std::string stream(size, '\0');
  // With that much room, only memory can be lacking.
  if (compress(reinterpret_cast<Bytef*>(stream.data()), &size,
               reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()) != Z_OK) {
    throw std::bad_alloc();
  }
  stream.resize(size);
  return stream;
}

absl::StatusOr<std::string> Inflate(std::string_view stream, size_t max_bytes) {
  // Only the pages that are written take memory.
  const auto room = std::make_unique_for_overwrite<char[]>(max_bytes);
  uLongf size = max_bytes;
  const int status = uncompress(reinterpret_cast<Bytef*>(room.get()), &size,
                                reinterpret_cast<const Bytef*>(stream.data()), stream.size());
  if (status == Z_OK) return std::string(room.get(), size);
  return absl::InvalidArgumentError(status == Z_BUF_ERROR
                                        ? absl::StrCat("it has more than ", max_bytes, " bytes")
                                        : "it is no whole zlib stream");
}

}  // namespace torchcts
