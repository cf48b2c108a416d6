#pragma once

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include <cstdio>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts {

// A list of byte strings that moves to a nameless temporary file as it grows. A backend that
// fails every case with pages of text would otherwise fill the memory.
class Spool {
 public:
  explicit Spool(size_t memory_bytes = size_t{32} << 20) : memory_bytes_(memory_bytes) {}

  // Where no file can be written, the bytes stay in memory.
  void Append(std::string_view bytes);

  // In the order of appending.
  absl::Status ForEach(absl::FunctionRef<void(std::string_view)> visit) const;

 private:
  struct Closer {
    void operator()(FILE* file) const { std::fclose(file); }
  };

  size_t memory_bytes_;
  std::vector<size_t> sizes_;
  std::unique_ptr<FILE, Closer> file_;
  size_t file_bytes_ = 0;
  bool file_failed_ = false;
  // What follows the file's bytes.
  std::string tail_;
};

}  // namespace torchcts
