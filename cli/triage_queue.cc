#include "cli/triage_queue.h"

#include <absl/container/flat_hash_map.h>
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "proto/shared/blame.h"
#include "proto/shared/status.h"
#include "server/plan/selector.h"
#include "server/plan/triage_request.h"

namespace torchcts {
namespace {

absl::StatusOr<Selector> MakeSelector(std::span<const std::string> targets) {
  v1::Selection selection;
  selection.mutable_targets()->Assign(targets.begin(), targets.end());
  return Selector::Create(selection);
}

// As much as its id tells. That is empty if `id` is no case's.
v1::CaseInfo InfoOf(const std::string& id) {
  v1::CaseInfo info;
  const absl::StatusOr<Target> target = ParseTarget(id);
  if (!target.ok() || !target->exact || target->any_variant) return info;
  info.set_id(id);
  info.set_suite(target->suite);
  info.set_check(target->checks[0]);
  info.set_dtype(target->dtype);
  return info;
}

std::vector<std::string_view> TrialsOf(const Selector::Choice& choice) {
  return choice.trials.empty() ? std::vector<std::string_view>{""} : choice.trials;
}

}  // namespace

void TriageQueue::AddFailures() {
  for (size_t place = 0; place < seed_.cases.size(); ++place) {
    const TriageSeed::Case& each = seed_.cases[place];
    if (!each.record.failure) continue;
    Add({.record = each.record,
         .case_id = each.id,
         .trial = each.record.failure->trial(),
         .source = "result",
         .place = place});
  }
}

absl::Status TriageQueue::AddNamed(std::span<const std::string> targets) {
  ASSIGN_OR_RETURN(Selector selector, MakeSelector(targets));
  std::vector<std::pair<std::string, std::string_view>> named;
  for (const TriageSeed::Case& each : seed_.cases) {
    v1::CaseInfo info = InfoOf(each.id);
    if (info.id().empty()) continue;
    info.set_op(each.record.op);
    const Selector::Choice choice = selector.Choose(info);
    if (!choice.reason.empty()) continue;
    for (const std::string_view trial : TrialsOf(choice)) named.emplace_back(each.id, trial);
  }
  if (const std::vector<const Target*> unused = selector.UnusedTargets(); !unused.empty()) {
    return absl::NotFoundError(
        absl::StrCat(Quoted(unused[0]->text), " names no case of ", seed_.file.string()));
  }
  for (const auto& [id, trial] : named) Add({.id = id}, trial, "nodes_file");
  return absl::OkStatus();
}

absl::Status TriageQueue::AddNamed(std::span<const std::string> targets,
                                   std::span<const v1::PlannedCase> plan) {
  ASSIGN_OR_RETURN(Selector selector, MakeSelector(targets));
  for (const v1::PlannedCase& planned : plan) {
    const Selector::Choice choice = selector.Choose(planned.info());
    const bool runs = planned.disposition() == v1::PlannedCase::DISPOSITION_RUN;
    if (!runs && !choice.named && !seed_.places.contains(planned.info().id())) continue;
    for (const std::string_view trial : TrialsOf(choice)) {
      Add(NotRunRecord(planned), trial, "nodes_file");
    }
  }
  return absl::OkStatus();
}

void TriageQueue::AddEarlierCrashes(const EarlierResults& earlier) {
  for (const auto& [crash, rejection] : earlier.findings) {
    if (!rejection.empty()) continue;
    v1::PlannedCase planned;
    *planned.mutable_info() = InfoOf(crash.case_id());
    CaseRecord record = NotRunRecord(planned);
    record.id = crash.case_id();
    const v1::Isolation& why = crash.isolation();
    // To have been the last that started is no failure yet.
    const bool from_log = why.source() == kSuspectedHang;
    if (!from_log) {
      const bool hung = why.source() == kPreviousTimeout;
      record.failure.emplace().set_symptom(hung ? "hang" : "crash");
      record.failure->set_error_type(hung ? "TimeoutError" : "ProcessCrash");
      record.failure->set_message(absl::StrCat(why.reason(), ": see ", why.origin()));
    }
    Add(std::move(record), "", from_log ? "runlog" : "earlier_crash");
  }
}

void TriageQueue::AddKnownCrashers(std::span<const v1::PlannedCase> plan) {
  for (const v1::PlannedCase& planned : plan) {
    if (planned.isolation().source() == kCrashRuleSource) {
      Add(NotRunRecord(planned), "", "crash_rule");
    }
  }
}

void TriageQueue::Add(CaseRecord record, std::string_view trial, std::string_view source) {
  Suspect suspect = {
      .case_id = InfoOf(record.id).id(), .trial = std::string(trial), .source = source};
  if (const auto found = seed_.places.find(record.id); found != seed_.places.end()) {
    suspect.place = found->second;
    const CaseRecord& known = seed_.cases[found->second].record;
    if (known.failure || !record.failure) record = known;
  }
  if (record.failure && trial.empty()) suspect.trial = record.failure->trial();
  // The record does not say that this other trial failed.
  if (record.failure && suspect.trial != record.failure->trial()) {
    record.failure.reset();
    record.rerun.clear();
  }
  suspect.record = std::move(record);
  Add(std::move(suspect));
}

void TriageQueue::Add(Suspect suspect) {
  const CaseRecord& record = suspect.record;
  if (!added_.emplace(record.id, suspect.trial).second) return;
  const bool of_dtype =
      dtypes_.empty() || record.dtype.empty() || std::ranges::count(dtypes_, record.dtype) > 0;
  if (record.level > level_ || !of_dtype) {
    ++left_out_;
  } else {
    suspects_.push_back(std::move(suspect));
  }
}

std::vector<Suspect*> FillRun(const TriageSeed& seed, std::vector<Suspect*>& waiting,
                              v1::RunSpec& spec) {
  // More than a string's or a number's tag and length take.
  constexpr size_t kOverhead = 4;
  v1::TriageRequest& request = *spec.mutable_triage();
  absl::flat_hash_map<std::string, int> places;
  std::set<std::string_view> ids;
  std::vector<Suspect*> taken;
  std::vector<Suspect*> rest;
  size_t bytes = 0;
  for (Suspect* suspect : waiting) {
    // Half of the limit leaves room for whatever the last suspect brings. And a run has one result
    // for a case, so a second trial of it waits.
    if (bytes > kMaxTriageBytes / 2 || !ids.insert(suspect->case_id).second) {
      rest.push_back(suspect);
      continue;
    }
    taken.push_back(suspect);
    spec.mutable_selection()->add_targets(TrialName(suspect->case_id, suspect->trial));
    v1::TriageRequest::Suspect& entry = *request.add_suspects();
    entry.set_case_id(suspect->case_id);
    entry.set_trial(suspect->trial);
    if (suspect->place) {
      for (const std::string& name : RanBefore(seed, *suspect->place)) {
        const auto [place, is_new] = places.try_emplace(name, request.earlier_cases_size());
        entry.add_earlier(place->second);
        if (!is_new) continue;
        request.add_earlier_cases(name);
        bytes += name.size() + kOverhead;
      }
    }
    bytes += entry.ByteSizeLong() + kOverhead;
  }
  waiting = std::move(rest);
  return taken;
}

}  // namespace torchcts
