#include "server/web/stored_page.h"

#include <absl/container/flat_hash_set.h>
#include <absl/strings/numbers.h>
#include <absl/time/clock.h>

#include "proto/shared/clock.h"
#include "proto/shared/status.h"
#include "server/page/run_page.h"
#include "server/report/failure_text.h"
#include "server/report/rerun_flags.h"
#include "server/report/result_json.h"

namespace torchcts {
namespace {

using Event = v1::WatchRunResponse;

// Until `visit` returns false.
absl::Status ForEachEvent(Store& store, const std::string& run_id,
                          absl::FunctionRef<bool(Event&)> visit) {
  for (int64_t sequence = 0;;) {
    ASSIGN_OR_RETURN(std::vector<Event> events, store.ReadEvents(run_id, sequence));
    if (events.empty() || !std::ranges::all_of(events, visit)) return absl::OkStatus();
  }
}

absl::Status Replay(Store& store, RunRecord& record, RunPage& page) {
  RunFacts& facts = record.facts();
  absl::Status problem;
  RETURN_IF_ERROR(ForEachEvent(store, facts.run_id, [&](Event& event) {
    if (event.has_device()) facts.device = event.device();
    if (event.has_plan_summary()) facts.plan_summary = event.plan_summary();
    if (event.has_end()) {
      for (const v1::PlannedCase* left : record.SetEnd(event.end())) page.Add(NotRunRecord(*left));
    }
    for (const v1::PlannedCase& planned : event.plan().cases()) {
      if (planned.disposition() == v1::PlannedCase::DISPOSITION_DESELECTED) continue;
      if (planned.disposition() != v1::PlannedCase::DISPOSITION_RUN)
        page.Add(NotRunRecord(planned));
      record.AddPlanned(planned);
    }
    for (const v1::CaseResult& result : event.results().results()) {
      const auto planned = record.AddResult(result, FromProto(event.time()));
      problem = planned.status();
      if (!problem.ok()) return false;
      const std::string rerun =
          result.status() == v1::STATUS_PASS
              ? ""
              : record.RerunCommand((*planned)->info(), MainFailure(result).trial());
      page.Add(ResultRecord(**planned, result, rerun));
    }
    return true;
  }));
  return problem;
}

// The owner's latest runs before this one that ended with results on its type of device.
absl::StatusOr<std::vector<std::string>> EarlierRuns(Store& store, const v1::RunInfo& run,
                                                     const std::string& device) {
  constexpr size_t kMaxRuns = 20;
  constexpr int kPageSize = 200;
  v1::ListRunsRequest request;
  request.set_owner(run.owner());
  std::vector<std::string> ids;
  bool passed_it = false;
  for (int64_t position = 0;;) {
    ASSIGN_OR_RETURN(const v1::ListRunsResponse page, store.ListRuns(request, position, kPageSize));
    for (const v1::RunInfo& other : page.runs()) {
      if (passed_it && other.has_end() && other.finished() > 0 && other.device() == device) {
        ids.push_back(other.id());
      }
      if (ids.size() == kMaxRuns) return ids;
      passed_it |= other.id() == run.id();
    }
    if (!absl::SimpleAtoi(page.next_page_token(), &position)) return ids;
  }
}

// Nothing if it ran on other hardware.
absl::StatusOr<std::optional<Outcomes>> OutcomesOf(Store& store, const std::string& run_id,
                                                   const RunRecord& wanted) {
  std::optional<Outcomes> outcomes;
  absl::flat_hash_set<std::string> partial;
  RETURN_IF_ERROR(ForEachEvent(store, run_id, [&](Event& event) {
    if (event.has_device() &&
        event.device().hardware_key() == wanted.facts().device.hardware_key()) {
      outcomes.emplace();
    }
    if (!outcomes) return false;
    for (const v1::PlannedCase& planned : event.plan().cases()) {
      if (!planned.trials().empty()) partial.insert(planned.info().id());
    }
    for (const v1::CaseResult& result : event.results().results()) {
      if (!wanted.scorecard().outcomes.contains(result.id())) continue;
      CaseRecord record = ResultRecord(v1::PlannedCase(), result, "");
      record.id = result.id();
      record.partial = partial.contains(record.id);
      AddOutcome(record, *outcomes);
    }
    return true;
  }));
  return outcomes;
}

absl::StatusOr<Baseline> FindBaseline(Store& store, const v1::RunInfo& run,
                                      const RunRecord& record) {
  ASSIGN_OR_RETURN(const auto ids, EarlierRuns(store, run, record.facts().device.device_name()));
  for (const std::string& id : ids) {
    ASSIGN_OR_RETURN(std::optional<Outcomes> outcomes, OutcomesOf(store, id, record));
    if (outcomes) return Baseline{.name = "run " + id, .outcomes = *std::move(outcomes)};
  }
  return Baseline();
}

}  // namespace

absl::StatusOr<std::string> RenderStoredRun(Store& store, const StoredRun& run) {
  RunRecord record({.spec = run.spec,
                    .started = FromProto(run.info.submit_time()),
                    .rerun_flags = RerunFlagsOf(run.spec, run.spec.backend_wheel().file_name()),
                    .run_id = run.info.id()});
  record.facts().device.set_device_name(run.info.device());
  RunPage page;
  RETURN_IF_ERROR(Replay(store, record, page));
  absl::StatusOr<Baseline> baseline = FindBaseline(store, run.info, record);
  if (!baseline.ok()) baseline = Baseline{.problem = std::string(baseline.status().message())};
  const absl::Time now = run.info.has_end() ? FromProto(run.info.end_time()) : absl::Now();
  return std::move(page).Render(ResultMetadata(record, now, ""), record.scorecard(), *baseline,
                                /*home=*/"../");
}

}  // namespace torchcts
