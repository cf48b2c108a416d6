#include "cli/collection.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include "cli/progress.h"
#include "server/report/failure_text.h"
#include "server/report/vocabulary.h"

namespace torchcts {
namespace {

class Collection final : public RunObserver {
 public:
  Collection(Console& console, ShowResult show) : console_(console), show_(std::move(show)) {}

  absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time now) override {
    if (event.has_device()) collected_.pytorch_version = event.device().pytorch_version();
    if (event.has_plan_summary()) meter_.Start(now);
    planned_ |= event.has_plan_summary();
    for (const v1::PlannedCase& planned : event.plan().cases()) {
      meter_.AddPlanned(planned);
      cases_[planned.info().id()] = planned.info();
      if (!planned.reason().empty()) collected_.not_run[planned.info().id()] = planned.reason();
    }
    for (const v1::CaseResult& result : event.results().results()) {
      meter_.AddResult(cases_[result.id()], result.status());
      collected_.results[result.id()] = result;
      const std::string_view status = StatusName(result.status());
      if (show_) show_(result);
      if (show_ || !IsFailure(status)) continue;
      console_.Print(absl::StrCat(status, " ", result.id()), Color::kRed);
      console_.Print(DescribeFailure(MainFailure(result), "", /*with_traceback=*/false));
    }
    return absl::OkStatus();
  }

  std::string Progress(absl::Time now, double& share) const override {
    return meter_.Describe(now, share);
  }

  Collected Finish(v1::RunEnd end) && {
    collected_.end = std::move(end);
    collected_.is_whole =
        planned_ && collected_.results.size() + collected_.not_run.size() == cases_.size();
    return std::move(collected_);
  }

 private:
  Console& console_;
  const ShowResult show_;
  Collected collected_;
  bool planned_ = false;
  ProgressMeter meter_;
  absl::flat_hash_map<std::string, v1::CaseInfo> cases_;
};

}  // namespace

Planned PlanOnly(v1::RunSpec spec, const ServiceOptions& service, Console& console) {
  spec.set_mode(v1::RunSpec::MODE_COLLECT);
  ServiceOptions one_worker = service;
  one_worker.workers = 1;
  PlanKeeper keeper;
  v1::RunEnd end = CarryOut(spec, one_worker, console, keeper).end;
  return {std::move(end), std::move(keeper.cases)};
}

Collected RunAndCollect(const v1::RunSpec& spec, const ServiceOptions& service, Console& console,
                        ShowResult show) {
  Collection collection(console, std::move(show));
  v1::RunEnd end = CarryOut(spec, service, console, collection).end;
  return std::move(collection).Finish(std::move(end));
}

Collected CollectOnCpu(const ServiceOptions& service, Console& console, v1::RunSpec spec) {
  spec.set_mode(v1::RunSpec::MODE_COLLECT_CONTRACT);
  spec.set_device("cpu");
  return RunAndCollect(spec, service, console);
}

}  // namespace torchcts
