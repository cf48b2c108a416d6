#pragma once

#include <c10/core/ScalarType.h>

#include <limits>
#include <optional>
#include <string_view>
#include <vector>

namespace torchcts {

using Dtype = c10::ScalarType;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

// The dtypes that have cases.
const std::vector<Dtype>& TestedDtypes();

// "float32"
std::string_view DtypeName(Dtype dtype);
std::optional<Dtype> FindDtype(std::string_view name);

// `classes` has any of "integer", "float", "complex" and dtypes' own names, with spaces between.
bool HasDtype(std::string_view classes, Dtype dtype);

// Floating or complex.
inline bool IsInexact(Dtype dtype) {
  return c10::isFloatingType(dtype) || c10::isComplexType(dtype);
}

// The numbers of a dtype, or of a complex one's parts.
struct Limits {
  double lowest;
  double highest;
  double epsilon;  // The gap above 1. For integers 0, as is the next.
  double smallest_normal;
};
Limits LimitsOf(Dtype dtype);

}  // namespace torchcts
