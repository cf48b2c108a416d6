// Gives each overload of the live dispatcher a coverage status. docs/coverage.md has the rules.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "server/coverage/exclusions.h"
#include "server/plan/contract.h"

namespace torchcts {

struct Surface {
  v1::Overload overload;
  std::string_view status;
  // A case that judges it, less its dtype; and that case's level.
  std::string case_id;
  int level = 0;
  std::optional<Exclusion> exclusion;

  bool is_covered() const { return status.starts_with("covered_"); }
  bool is_pending() const { return status.starts_with("pending_"); }
  bool is_relevant() const {
    return status != "not_backend_relevant" && status != "unavailable_in_pytorch_runtime";
  }
};

struct Audit {
  std::string pytorch_version;
  std::vector<Surface> surfaces;
  std::vector<std::string> warnings;

  // Of those whose status starts so.
  int Count(std::string_view status) const;
  int CountRelevant() const;
};

Audit MakeAudit(std::span<const v1::Overload> overloads, const Contract& contract,
                std::span<const Exclusion> exclusions, absl::CivilDay today);

}  // namespace torchcts
