#include "server/manifest/dtypes.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/strip.h>

#include <utility>

#include "server/manifest/names.h"

namespace torchcts {
namespace {

using enum Dtype::Kind;

constexpr Dtype kDtypes[] = {
    {"bool", kBool, 1, true},
    {"uint8", kUnsigned, 1, true},
    {"int8", kSigned, 1, true},
    {"int16", kSigned, 2, true},
    {"int32", kSigned, 4, true},
    {"int64", kSigned, 8, true},
    {"uint16", kUnsigned, 2, true},
    {"uint32", kUnsigned, 4, true},
    {"uint64", kUnsigned, 8, true},
    {"float16", kFloat, 2, true},
    {"bfloat16", kFloat, 2, true},
    {"float32", kFloat, 4, true},
    {"float64", kFloat, 8, true},
    {"complex32", kComplex, 4, true},
    {"complex64", kComplex, 8, true},
    {"complex128", kComplex, 16, true},
    {"float8_e4m3fn", kFloat, 1},
    {"float8_e5m2", kFloat, 1},
    {"float8_e4m3fnuz", kFloat, 1},
    {"float8_e5m2fnuz", kFloat, 1},
    {"float8_e8m0fnu", kFloat, 1},
    {"float4_e2m1fn_x2", kOpaque, 1},
    {"qint8", kOpaque, 1},
    {"quint8", kOpaque, 1},
    {"qint32", kOpaque, 4},
    {"quint4x2", kOpaque, 1},
    {"quint2x4", kOpaque, 1},
    {"bits1x8", kOpaque, 1},
    {"bits2x4", kOpaque, 1},
    {"bits4x2", kOpaque, 1},
    {"bits8", kOpaque, 1},
    {"bits16", kOpaque, 2},
    {"int1", kOpaque, 1},
    {"int2", kOpaque, 1},
    {"int3", kOpaque, 1},
    {"int4", kOpaque, 1},
    {"int5", kOpaque, 1},
    {"int6", kOpaque, 1},
    {"int7", kOpaque, 1},
    {"uint1", kOpaque, 1},
    {"uint2", kOpaque, 1},
    {"uint3", kOpaque, 1},
    {"uint4", kOpaque, 1},
    {"uint5", kOpaque, 1},
    {"uint6", kOpaque, 1},
    {"uint7", kOpaque, 1},
};
static_assert(std::size(kDtypes) <= 64, "a contract keeps a set of dtypes in 64 bits");

using Alias = std::pair<std::string_view, std::string_view>;

constexpr Alias kAliases[] = {
    {"half", "float16"},    {"float", "float32"},    {"double", "float64"},
    {"short", "int16"},     {"int", "int32"},        {"long", "int64"},
    {"chalf", "complex32"}, {"cfloat", "complex64"}, {"cdouble", "complex128"},
};

// Not PyTorch's names, so refused, but too far from them for NearestName to find.
constexpr Alias kShorthands[] = {
    {"fp16", "float16"}, {"fp32", "float32"}, {"fp64", "float64"}, {"bf16", "bfloat16"},
    {"f16", "float16"},  {"f32", "float32"},  {"f64", "float64"},
};

std::string_view Resolve(std::string_view name, std::span<const Alias> aliases) {
  name = absl::StripPrefix(name, "torch.");
  for (const auto& [alias, canonical] : aliases) {
    if (name == alias) return canonical;
  }
  return name;
}

}  // namespace

std::span<const Dtype> AllDtypes() { return kDtypes; }

std::vector<std::string> RecordedDtypes() {
  std::vector<std::string> names;
  for (const Dtype& dtype : kDtypes) {
    if (dtype.recorded) names.emplace_back(dtype.name);
  }
  return names;
}

const Dtype* FindDtype(std::string_view name) {
  name = Resolve(name, kAliases);
  for (const Dtype& dtype : kDtypes) {
    if (dtype.name == name) return &dtype;
  }
  return nullptr;
}

absl::StatusOr<const Dtype*> ParseDtype(std::string_view name) {
  if (const Dtype* dtype = FindDtype(name)) return dtype;
  std::vector<std::string_view> usual;
  for (const Dtype& dtype : kDtypes) {
    if (dtype.kind != kOpaque) usual.push_back(dtype.name);
  }
  return absl::InvalidArgumentError(absl::StrCat("unknown dtype ", Quoted(name), "; ",
                                                 SuggestName(Resolve(name, kShorthands), usual)));
}

}  // namespace torchcts
