#include "server/manifest/names.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <numeric>
#include <vector>

namespace torchcts {
namespace {

// clang-format off
constexpr std::string_view kCapabilities[] = {
    "inference", "training", "serialization", "rng", "device_generator", "rng_distributions",
    "double_backward", "gradcheck", "gradient_checkpointing", "autocast", "fused_optimizer",
    "dataloader", "module_hooks", "channels_last", "sparse", "nested", "named_tensor", "foreach",
    "fp8", "quantized_container_plumbing", "native_quantization", "custom_quantized_decode",
    "compile", "pinned_memory", "streams", "events", "deterministic", "guard_alloc", "device_api",
    "multi_device", "ieee754"};

constexpr std::string_view kContainerFormats[] = {
    "int2_ternary", "int4_symmetric", "int4_asymmetric", "uint4", "nf4", "fp4_e2m1", "fp4_bnb",
    "af4", "mxfp4", "nvfp4", "fp6_e3m2", "fp6_e2m3", "mxfp6_e3m2", "mxfp6_e2m3", "fp8_e4m3fn",
    "fp8_e5m2", "fp8_e4m3fnuz", "fp8_e5m2fnuz", "int8_symmetric", "int8_asymmetric", "uint8",
    "e8m0fnu", "mxfp8_e4m3", "mxfp8_e5m2", "mxint8"};

constexpr std::string_view kToleranceCategories[] = {
    "exact", "elementwise", "reduction", "matmul", "matmul_backward", "conv", "norm", "sdpa",
    "loss", "loss_prod", "optimizer", "linalg", "fft", "quant_decode", "dequant_matmul",
    "backward", "compile", "copy", "serialization", "statistical", "noncontiguous_mm",
    "strided_reduction", "workload_e2e", "nested_sdpa", "gqa_sdpa", "native_quantization",
    "grid_sample", "default"};
// clang-format on

// Insertions, deletions, changes and swaps of neighbours, whatever the letters' case.
size_t EditDistance(std::string_view a, std::string_view b) {
  const auto same = [&](size_t i, size_t j) {
    return absl::ascii_tolower(a[i - 1]) == absl::ascii_tolower(b[j - 1]);
  };
  std::vector<size_t> row(b.size() + 1), last(row), before_last(row);
  std::iota(row.begin(), row.end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    before_last.swap(last);
    last.swap(row);
    row[0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      row[j] = std::min({last[j] + 1, row[j - 1] + 1, last[j - 1] + (same(i, j) ? 0 : 1)});
      if (i > 1 && j > 1 && same(i, j - 1) && same(i - 1, j)) {
        row[j] = std::min(row[j], before_last[j - 2] + 1);
      }
    }
  }
  return row.back();
}

// Whether `part` is the first or last words of `whole`, as "gelu" is of "nn.functional.gelu".
bool IsEndOf(std::string_view whole, std::string_view part) {
  if (part.empty() || whole.size() <= part.size()) return false;
  return (whole.starts_with(part) && absl::ascii_ispunct(whole[part.size()])) ||
         (whole.ends_with(part) && absl::ascii_ispunct(whole[whole.size() - part.size() - 1]));
}

}  // namespace

Names CapabilityNames() { return kCapabilities; }
Names ContainerFormatNames() { return kContainerFormats; }
Names ToleranceCategoryNames() { return kToleranceCategories; }

bool Contains(Names names, std::string_view name) {
  return std::ranges::find(names, name) != names.end();
}

std::string_view NearestName(std::string_view name, Names candidates) {
  const size_t furthest = std::clamp<size_t>(name.size() / 3, 1, 4);
  // Twice the distance, so that a name cut short ranks between one slip and two.
  constexpr size_t kCutShort = 3;
  std::string_view best;
  size_t best_score = std::max(2 * furthest, kCutShort) + 1;
  for (const std::string_view candidate : candidates) {
    size_t score = IsEndOf(candidate, name) ? kCutShort : SIZE_MAX;
    if (candidate.size() <= name.size() + furthest && name.size() <= candidate.size() + furthest) {
      score = std::min(score, 2 * EditDistance(name, candidate));
    }
    if (score < best_score) {
      best = candidate;
      best_score = score;
    }
  }
  return best;
}

std::string SuggestName(std::string_view name, Names candidates) {
  const std::string_view nearest = NearestName(name, candidates);
  if (!nearest.empty()) return absl::StrCat("did you mean \"", nearest, "\"?");
  return absl::StrCat("allowed: ", absl::StrJoin(candidates, ", "));
}

std::string Quoted(std::string_view text) {
  constexpr size_t kLongest = 200;
  const nlohmann::json shown =
      absl::StrCat(text.substr(0, kLongest), text.size() > kLongest ? "..." : "");
  return shown.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace torchcts
