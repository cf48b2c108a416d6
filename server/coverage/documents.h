// The files of results/coverage/.
#pragma once

#include <map>
#include <span>
#include <string>

#include "server/coverage/audit.h"
#include "server/coverage/standings.h"

namespace torchcts {

// Their texts, by name.
using Documents = std::map<std::string, std::string>;

Documents InventoryDocuments(const std::string& pytorch_version,
                             std::span<const v1::Overload> overloads);
Documents GeneratedCaseDocuments(const Audit& audit);
// All the rest. With `standings`, also what they say of each overload.
Documents AuditDocuments(const Audit& audit, const Standings* standings);

// "3,215 overloads matter ..."
std::string DescribeAudit(const Audit& audit);

}  // namespace torchcts
