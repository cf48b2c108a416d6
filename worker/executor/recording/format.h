// Reads a recording, in the format of docs/recordings.md. It needs no libtorch, so the client, the
// coordinator and the executor refuse the same files.
#pragma once

#include <cstdint>
#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace torchcts::recording {

inline constexpr char kFormat[] = "torchcts_recording";
inline constexpr int kFormatVersion = 1;
inline constexpr size_t kMaxFileBytes = size_t{64} << 20;

// One distinct call.
struct Entry {
  int line = 0;
  std::string op;
  int64_t count = 0;
  // It was made in a backward pass.
  bool backward = false;
  // Set where the call stands for its own backward pass: the arguments that are differentiated,
  // and the operator that a backend implements for that.
  std::vector<std::string> gradients;
  std::string kernel;
  // Set for a call that is only counted: why it has no arguments.
  std::string why;
  // "op", "args" and "tensors".
  nlohmann::json call;
  // The elements that its tensors reach over, gaps and offsets included.
  double elements = 0;
  double largest_tensor = 0;
};

struct Recording {
  std::string pytorch_version;
  // The floating dtype of most of its calls.
  std::string dtype;
  int exit_code = 0;
  std::vector<Entry> entries;
  // The first few, each as "line 7 (aten::mm): ...". With any, the recording must not be used.
  std::vector<std::string> problems;
};

Recording Parse(std::string_view text);

// Throws std::invalid_argument with what is wrong.
Entry ParseEntry(nlohmann::json fields);

}  // namespace torchcts::recording
