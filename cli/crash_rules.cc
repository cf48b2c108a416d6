#include "cli/crash_rules.h"

#include <absl/strings/str_cat.h>

#include <map>

#include "cli/summary.h"
#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "server/plan/isolation.h"

namespace torchcts {
namespace {

class Auditor final : public RunObserver {
 public:
  Auditor(const v1::RunSpec& spec, bool quiet, Console& status)
      : spec_(spec), quiet_(quiet), status_(status) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    if (event.has_device()) device_ = event.device();
    for (const v1::PlannedCase& planned : event.plan().cases()) {
      if (!planned.has_isolation()) continue;
      matches_[planned.isolation().origin()].push_back(planned.info().id());
    }
    return event.has_plan_summary() ? Print() : absl::OkStatus();
  }

 private:
  absl::Status Print() {
    ASSIGN_OR_RETURN(std::vector<CrashRule> rules, CheckIsolationFields(spec_));
    ASSIGN_OR_RETURN(const std::vector<CrashRule> packaged, PackagedCrashRules());
    rules.insert(rules.end(), packaged.begin(), packaged.end());
    std::string lines;
    for (const CrashRule& rule : rules) {
      if (matches_.contains(rule.id)) continue;
      const std::string why = WhyIdle(rule, device_);
      absl::StrAppend(
          &lines, rule.id, ": no case; ",
          why.empty() ? "none that is to run fits it, or another rule comes first" : why, "\n");
    }
    int64_t cases = 0;
    for (const auto& [rule, ids] : matches_) {
      cases += std::ssize(ids);
      absl::StrAppend(&lines, rule, ": ", Plural(std::ssize(ids), "case"), "\n");
      if (quiet_) continue;
      for (const std::string& id : ids) absl::StrAppend(&lines, "  ", id, "\n");
    }
    status_.ClearStatus();
    Console(stdout, /*quiet=*/true)
        .Print(absl::StrCat(lines, Plural(std::ssize(rules), "crash rule"), " checked; ",
                            Plural(cases, "case"), " would be isolated"));
    return absl::OkStatus();
  }

  const v1::RunSpec& spec_;
  const bool quiet_;
  Console& status_;
  v1::DeviceInfo device_;
  // By rule.
  std::map<std::string, std::vector<std::string>> matches_;
};

}  // namespace

absl::StatusOr<std::string> LoadCrashRules() {
  // A broken link counts as there: to pass over it would drop the rules unnoticed.
  std::error_code error;
  if (!std::filesystem::exists(std::filesystem::symlink_status(kCrashRulesFile, error))) return "";
  absl::StatusOr<std::string> text = ReadFile(kCrashRulesFile, kMaxCrashRulesBytes);
  if (!text.ok()) return absl::InvalidArgumentError(text.status().message());
  RETURN_IF_ERROR(ParseCrashRules(*text, kCrashRulesFile).status());
  return text;
}

int AuditCrashRules(const RunOptions& options) {
  const bool quiet = options.quiet > options.verbose;
  Console status(stderr, quiet);
  const absl::StatusOr<Request> request = MakeRequest(options, status);
  if (!request.ok()) return RefuseRequest(request.status());
  Auditor auditor(request->spec, quiet, status);
  return Conclude(CarryOutRequest(*request, status, auditor));
}

}  // namespace torchcts
