#include "server/report/diagnostics.h"

#include <absl/strings/numbers.h>

#include <algorithm>

#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

using nlohmann::json;

bool IsReferenceFault(std::string_view reason) {
  return reason == "cpu_reference_failed" || reason == "framework_bug";
}

json Diagnostic(const RunFacts& facts, absl::Time time, std::string_view error_type,
                std::string_view message) {
  return {{"created_at", Timestamp(time)},
          {"device_name", facts.device.device_name()},
          {"hardware_key", facts.device.hardware_key()},
          {"pytorch_version", facts.device.pytorch_version()},
          {"contract_source", ContractSource(facts.plan_summary.local_contract())},
          {"error_type", error_type},
          {"error_message", message}};
}

json TextOrNull(std::string_view text) { return text.empty() ? json() : json(text); }

// A trial's name starts with the number of its sample, where it has one.
json SampleIndex(std::string_view trial) {
  constexpr std::string_view kDigits = "0123456789";
  trial.remove_prefix(std::min(trial.find_first_of(kDigits), trial.size()));
  int index = 0;
  return absl::SimpleAtoi(trial.substr(0, trial.find_first_not_of(kDigits)), &index) ? json(index)
                                                                                     : json();
}

}  // namespace

json ProbeFailures(const RunFacts& facts) {
  json failures = json::array();
  for (const v1::Probe& probe : facts.probes) {
    if (probe.ok()) continue;
    json record = Diagnostic(facts, facts.started, probe.error_type(), probe.note());
    record.update({{"probe_kind", probe.kind()},
                   {"name", probe.name()},
                   {"stage", "startup"},
                   {"declared", true},
                   {"outcome", "failed"},
                   {"returncode", nullptr},
                   {"timed_out", probe.error_type() == "TimeoutError"},
                   {"stdout_tail", ""},
                   {"stderr_tail", ""},
                   {"command_args", json::array()}});
    failures.push_back(std::move(record));
  }
  return failures;
}

bool HasOracleFailures(const RunRecord& run) {
  return std::ranges::any_of(run.scorecard().left_out,
                             [](const auto& entry) { return IsReferenceFault(entry.first); });
}

absl::Status WriteOracleFailures(const RunRecord& run, std::ostream& out) {
  return run.ForEachResult(
      [&](const v1::PlannedCase& planned, const v1::CaseResult& result, absl::Time finished) {
        const v1::CaseInfo& info = planned.info();
        for (const v1::LeftOut& left : result.left_out()) {
          if (!IsReferenceFault(left.reason())) continue;
          json record = Diagnostic(run.facts(), finished, left.reason(), left.detail());
          record.update({{"nodeid", info.id()},
                         {"op_name", info.op()},
                         {"phase", info.check()},
                         {"stage", "cpu_reference"},
                         {"dtype", TextOrNull(TorchDtype(info.dtype()))},
                         {"input_condition", TextOrNull(InputCondition(info))},
                         {"sample_index", SampleIndex(left.trial())},
                         {"trial", left.trial()},
                         {"call", left.call()},
                         {"count", left.count()}});
          out << record.dump() << '\n';
        }
      });
}

}  // namespace torchcts
