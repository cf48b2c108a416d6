// How recordings, and their cases, are named.
#pragma once

#include <algorithm>
#include <string>
#include <string_view>

namespace torchcts::recording {

// The suite of their cases. A run with --recording has a catalog of its own, which goes by this
// name where others go by a dtype.
inline constexpr char kSuite[] = "models";
// The checks that hold a model's calls as they were made.
inline constexpr char kPlainCheck[] = "recorded";
inline constexpr char kGradientCheck[] = "recorded_backward";
inline constexpr char kUnreplayedCheck[] = "unreplayed";

inline constexpr std::string_view kExtension = ".recording";
inline constexpr std::string_view kFolder = "contracts/recordings";
inline constexpr std::string_view kPackaged[] = {
    "decoder_inference", "decoder_training", "encoder_inference", "encoder_training",
    "resnet_inference",  "resnet_training",  "unet_inference",    "unet_training",
    "vit_inference",     "vit_training"};

// Those that a recording can be replayed in.
inline constexpr std::string_view kDtypes[] = {"float32", "bfloat16", "float16", "float64"};

inline bool IsPackaged(std::string_view name) { return std::ranges::count(kPackaged, name) > 0; }

// "my_model-v2" of "out/my model-v2.recording". It is safe in an id, and as a file's name.
inline std::string NameOf(std::string_view path) {
  constexpr size_t kMaxBytes = 100;
  path.remove_prefix(path.rfind('/') + 1);
  if (path.ends_with(kExtension)) path.remove_suffix(kExtension.size());
  std::string name(path.substr(0, kMaxBytes));
  const auto is_unsafe = [](char c) {
    return !(c == '-' || (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') ||
             (c >= 'A' && c <= 'Z'));
  };
  std::ranges::replace_if(name, is_unsafe, '_');
  return name.empty() ? "_" : name;
}

// "gpt2" of "gpt2.addmm.default", the operator part of a case's id.
inline std::string_view NameIn(std::string_view operator_part) {
  return operator_part.substr(0, operator_part.find('.'));
}

}  // namespace torchcts::recording
