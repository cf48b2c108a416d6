#include "cli/plan_listing.h"

#include <absl/strings/str_cat.h>
#include <absl/strings/str_format.h>

#include "cli/crash_rules.h"
#include "cli/summary.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

class PlanLister final : public RunObserver {
 public:
  PlanLister(const RunOptions& options, Console& status) : options_(options), status_(status) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time) override {
    std::string lines;
    for (const v1::PlannedCase& planned : event.plan().cases()) lines += Line(planned);
    if (event.has_plan_summary()) {
      if (options_.show_skips) lines += ReasonTable(event.plan_summary());
      lines += DescribePlan(event.plan_summary());
    }
    if (!lines.empty()) {
      status_.ClearStatus();
      out_.Print(lines);
    }
    return absl::OkStatus();
  }

 private:
  std::string Line(const v1::PlannedCase& planned) const {
    const std::string& id = planned.info().id();
    if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN) {
      if (!options_.show_skips || options_.quiet > options_.verbose) return "";
      return absl::StrFormat("%s  %s  %s  %s\n", id, DispositionName(planned.disposition()),
                             planned.reason(), planned.detail());
    }
    if (options_.show_skips) return "";
    std::string lines = planned.trials().empty() ? id + "\n" : "";
    for (const std::string& trial : planned.trials()) absl::StrAppend(&lines, id, "#", trial, "\n");
    return lines;
  }

  static std::string ReasonTable(const v1::PlanSummary& summary) {
    static constexpr char kRow[] = "%-12s %-12s %-36s %7s\n";
    std::string table = "\n" + absl::StrFormat(kRow, "suite", "kind", "reason", "cases");
    for (const v1::PlanCount& count : summary.counts()) {
      if (count.disposition() == v1::PlannedCase::DISPOSITION_RUN) continue;
      table += absl::StrFormat(kRow, count.suite(), DispositionName(count.disposition()),
                               count.reason(), absl::StrCat(count.cases()));
    }
    return table + "\n";
  }

  const RunOptions& options_;
  Console& status_;
  Console out_{stdout, /*quiet=*/true};
};

}  // namespace

int ListPlan(const RunOptions& options) {
  if (options.audit_crash_rules) return AuditCrashRules(options);
  Console status(stderr, options.quiet > options.verbose);
  const absl::StatusOr<Request> request = MakeRequest(options, status);
  if (!request.ok()) return RefuseRequest(request.status());
  PlanLister lister(options, status);
  return Conclude(CarryOutRequest(*request, status, lister));
}

}  // namespace torchcts
