// The JSON forms of the messages in executor.proto and case.proto, written by hand.
#pragma once

#include <string>

#include "worker/executor/base/settings.h"
#include "worker/executor/base/tables.h"
#include "worker/executor/cases/catalog.h"
#include "worker/executor/cases/runner.h"
#include "worker/executor/device/probes.h"

namespace torchcts {

Settings SettingsFrom(const Json& json);
CaseRequest CaseRequestFrom(const Json& json);
DiagnoseRequest DiagnoseRequestFrom(const Json& json);
ProbeRequest ProbeRequestFrom(const Json& json);
// Those of the names in json["dtypes"] that have cases.
std::vector<Dtype> DtypesFrom(const Json& json);

Json ToJson(const CaseInfo& info);
Json ToJson(const CaseResult& result);
Json ToJson(const Diagnosis& diagnosis);
Json ToJson(const Probe& probe);

// One line, with its newline. Bytes that are not UTF-8, which a backend may send, are replaced.
std::string Line(const Json& json);

}  // namespace torchcts
