#include "worker/executor/judge/tolerance.h"

#include <nlohmann/json.hpp>

#include "worker/executor/base/tables.h"
#include "worker/executor/base/text.h"

namespace torchcts {
namespace {

void Override(const ToleranceOverride::Tier& given, Tolerance::Tier& tier) {
  tier = {given.rtol.value_or(tier.rtol), given.atol.value_or(tier.atol), given.atol.has_value()};
}

}  // namespace

Tolerance ToleranceFor(std::string_view category, Dtype dtype, const Settings& settings) {
  Tolerance tolerance{std::string(category)};
  if (IsInexact(dtype)) {
    const Json& table = Table("tolerances");
    if (!table.contains(category))
      throw std::runtime_error(Cat("there is no tolerance category '", category, "'"));
    const Json* row = &table.at(category);
    // A complex dtype is as exact as its parts.
    const std::string_view column = DtypeName(c10::toRealValueType(dtype));
    if (!row->contains(column)) row = &table.at("unlisted");
    const Json& cell = row->at(column);
    const double factor = row->at("usable");
    tolerance.golden = {cell.is_array() ? cell[0] : cell, cell.is_array() ? cell[1] : cell};
    tolerance.usable = {tolerance.golden.rtol * factor, tolerance.golden.atol * factor};
  }
  for (const ToleranceOverride& given : settings.tolerance_overrides) {
    if (given.category == category && given.dtype == DtypeName(dtype)) {
      Override(given.golden, tolerance.golden);
      Override(given.usable, tolerance.usable);
    }
  }
  return tolerance;
}

}  // namespace torchcts
