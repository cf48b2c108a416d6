#include "worker/executor/base/dtypes.h"

#include <algorithm>
#include <cfloat>

#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

struct Row {
  Dtype dtype;
  std::string_view name;
  Limits limits;
};

constexpr Limits kHalf = {-65504, 65504, 0x1p-10, 0x1p-14};
constexpr Limits kFloat = {-FLT_MAX, FLT_MAX, FLT_EPSILON, FLT_MIN};
constexpr Limits kDouble = {-DBL_MAX, DBL_MAX, DBL_EPSILON, DBL_MIN};

constexpr Row kRows[] = {
    {Dtype::Bool, "bool", {0, 1}},
    {Dtype::Byte, "uint8", {0, 255}},
    {Dtype::Char, "int8", {-128, 127}},
    {Dtype::Short, "int16", {-32768, 32767}},
    {Dtype::Int, "int32", {-0x1p31, 0x1p31 - 1}},
    {Dtype::Long, "int64", {-0x1p63, 0x1p63 - 1024}},
    {Dtype::UInt16, "uint16", {0, 65535}},
    {Dtype::UInt32, "uint32", {0, 0x1p32 - 1}},
    {Dtype::UInt64, "uint64", {0, 0x1p64 - 2048}},
    {Dtype::Half, "float16", kHalf},
    {Dtype::BFloat16, "bfloat16", {-0x1.fep127, 0x1.fep127, 0x1p-7, FLT_MIN}},
    {Dtype::Float, "float32", kFloat},
    {Dtype::Double, "float64", kDouble},
    {Dtype::ComplexHalf, "complex32", kHalf},
    {Dtype::ComplexFloat, "complex64", kFloat},
    {Dtype::ComplexDouble, "complex128", kDouble},
    {Dtype::Float8_e4m3fn, "float8_e4m3fn", {-448, 448, 0x1p-3, 0x1p-6}},
};

const Row* FindRow(Dtype dtype) {
  const auto* row = std::ranges::find(kRows, dtype, &Row::dtype);
  return row == std::end(kRows) ? nullptr : row;
}

}  // namespace

const std::vector<Dtype>& TestedDtypes() {
  static const std::vector<Dtype> dtypes = [] {
    std::vector<Dtype> all;
    for (const Row& row : kRows) {
      if (!c10::isFloat8Type(row.dtype)) all.push_back(row.dtype);  // Only operands have it.
    }
    return all;
  }();
  return dtypes;
}

std::string_view DtypeName(Dtype dtype) {
  const Row* row = FindRow(dtype);
  return row != nullptr ? row->name : c10::toString(dtype);
}

std::optional<Dtype> FindDtype(std::string_view name) {
  const auto* row = std::ranges::find(kRows, name, &Row::name);
  return row == std::end(kRows) ? std::nullopt : std::optional(row->dtype);
}

bool HasDtype(std::string_view classes, Dtype dtype) {
  const std::vector<std::string> names = Split(classes, ' ');
  const auto has = [&](std::string_view name) { return std::ranges::count(names, name) > 0; };
  if (has(DtypeName(dtype))) return true;
  if (dtype == Dtype::Bool) return false;
  if (c10::isComplexType(dtype)) return has("complex");
  return has(c10::isFloatingType(dtype) ? "float" : "integer");
}

Limits LimitsOf(Dtype dtype) {
  const Row* row = FindRow(dtype);
  return row != nullptr ? row->limits : kDouble;
}

}  // namespace torchcts
