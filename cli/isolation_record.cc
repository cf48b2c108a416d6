#include "cli/isolation_record.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <nlohmann/json.hpp>

#include "cli/console.h"
#include "proto/shared/blame.h"
#include "proto/shared/files.h"
#include "server/plan/isolation.h"
#include "server/report/history.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

bool IsByRule(const v1::Isolation& isolation) { return isolation.source() == kCrashRuleSource; }

json Entry(const std::string& id, const v1::Isolation& isolation) {
  return {{"nodeid", id},
          {"source", isolation.source()},
          {"artifact", isolation.origin()},
          {"reason", isolation.reason()}};
}

}  // namespace

std::string DescribeIsolation(const RunRecord& run) {
  int64_t all = 0, by_rule = 0;
  for (const v1::PlannedCase& planned : run.plan()) {
    all += planned.has_isolation();
    by_rule += IsByRule(planned.isolation());
  }
  if (all == 0) return "";
  return absl::StrCat("Isolating ", Plural(all, "case"), ": ", by_rule, " by crash rules, ",
                      all - by_rule, " by earlier results");
}

absl::Status WriteAdaptiveIsolation(const std::filesystem::path& results_dir, const RunRecord& run,
                                    const EarlierResults& earlier, absl::Time now) {
  const v1::DeviceInfo& device = run.facts().device;
  json accepted = json::array();
  absl::flat_hash_map<std::string_view, const v1::Isolation*> isolated;
  for (const v1::PlannedCase& planned : run.plan()) {
    if (!planned.has_isolation()) continue;
    const v1::Isolation& isolation = planned.isolation();
    isolated[planned.info().id()] = &isolation;
    if (!IsByRule(isolation)) accepted.push_back(Entry(planned.info().id(), isolation));
  }
  json rejected = json::array();
  for (const auto& [crash, rejection] : earlier.findings) {
    const auto found = isolated.find(crash.case_id());
    std::string why;
    if (!IsOfDevice(crash, device)) {
      why = absl::StrCat("it came on ", crash.hardware_key(), ", with PyTorch ",
                         crash.pytorch_version());
    } else if (found == isolated.end()) {
      why = rejection.empty() ? "the case is not among those to run" : rejection;
    } else if (IsByRule(*found->second)) {
      why = absl::StrCat("the crash rule ", found->second->origin(), " isolates it already");
    } else {
      continue;
    }
    rejected.emplace_back(Entry(crash.case_id(), crash.isolation()))["rejection"] = why;
  }
  const json record = {{"version", 1},
                       {"generated_at", Timestamp(now)},
                       {"mode", earlier.enabled ? "auto" : "off"},
                       {"metadata",
                        {{"device_name", device.device_name()},
                         {"hardware_key", device.hardware_key()},
                         {"pytorch_version", device.pytorch_version()}}},
                       {"accepted", accepted},
                       {"rejected", rejected},
                       {"warnings", earlier.warnings},
                       {"artifacts_considered", earlier.artifacts}};
  return WriteFile(results_dir / (FilePrefix(device.hardware_key()) + "_adaptive_isolation.json"),
                   record.dump(1) + "\n");
}

}  // namespace torchcts
