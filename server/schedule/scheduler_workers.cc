// Workers that come and go, and what is told of them.
#include <absl/strings/str_cat.h>

#include <algorithm>

#include "server/schedule/scheduler.h"

namespace torchcts {

using v1::WorkerInfo;

absl::Status Scheduler::Touch(const v1::Worker& worker, absl::Time now,
                              const std::string& token_id) {
  if (departed_.contains(worker.id())) {
    return absl::FailedPreconditionError(absl::StrCat("worker ", worker.name(), " has left"));
  }
  auto [place, is_new] = members_.try_emplace(worker.id());
  Member& member = place->second;
  if (is_new) {
    member.worker = worker;
    member.token_id = token_id;
    Count(member, +1);
  } else if (member.token_id != token_id) {
    return absl::PermissionDeniedError("that worker id belongs to another token");
  } else if (member.worker.name() != worker.name() || member.worker.host() != worker.host()) {
    return absl::PermissionDeniedError("that worker id has another name");
  }
  member.last_seen = now;
  member.away = false;
  return absl::OkStatus();
}

void Scheduler::NoteCase(const std::string& worker_id, const std::string& case_id, absl::Time now) {
  Member& member = members_.at(worker_id);
  member.doing = case_id;
  member.doing_since = now;
}

void Scheduler::Leave(const v1::Worker& worker, const std::string& problem, absl::Time now) {
  departed_[worker.id()] = now;
  if (!members_.contains(worker.id())) return;
  Dismiss(worker.id(), problem.empty() ? "was stopped" : absl::StrCat("left: ", problem));
}

std::vector<Scheduler::LostWorker> Scheduler::Expire(absl::Time now) {
  const absl::Time horizon = now - options_.lease_timeout;
  std::erase_if(departed_, [&](const auto& entry) { return entry.second < horizon; });
  std::vector<LostWorker> lost;
  for (auto place = members_.begin(); place != members_.end();) {
    Member& member = (place++)->second;
    if (member.last_seen >= horizon) continue;
    LostWorker& loss = lost.emplace_back(LostWorker{.name = member.worker.name()});
    if (member.lease) loss.run_id = member.lease->run_id;
    // One that never came back after a restart may as well have been stopped.
    if (member.lease && !member.lease->chore && !member.away) {
      if (GetRun(loss.run_id).cases->Lose(member.lease->cases, options_.max_worker_losses)) {
        loss.given_up = member.lease->cases[0];
      }
      EndLease(member);
    }
    if (member.lease && member.lease->chore) {
      loss.run_given_up = ++GetRun(loss.run_id).chore_losses >= options_.max_worker_losses;
    }
    Dismiss(std::string(member.worker.id()), "stopped answering");
  }
  return lost;
}

void Scheduler::Dismiss(const std::string& worker_id, const std::string& how) {
  Member& member = members_.at(worker_id);
  HandBack(member);
  for (Run& run : runs_) {
    if (!Obstacle(run, member).empty()) continue;
    --run.fitting;
    run.last_departure = absl::StrCat("worker ", member.worker.name(), " ", how);
  }
  members_.erase(worker_id);
  ++offers_;
}

void Scheduler::SetHold(const WorkerInfo& hold) {
  const auto count = [&](int change) {
    for (const auto& [id, member] : members_) {
      if (member.worker.name() == hold.name()) Count(member, change);
    }
  };
  count(-1);
  holds_.erase(hold.name());
  if (hold.state() != WorkerInfo::STATE_UNSPECIFIED) holds_[hold.name()] = hold;
  count(+1);
  ++offers_;
}

const WorkerInfo* Scheduler::FindHold(const std::string& name) const {
  const auto place = holds_.find(name);
  return place == holds_.end() ? nullptr : &place->second;
}

std::vector<WorkerInfo> Scheduler::Workers() const {
  std::vector<WorkerInfo> workers;
  std::map<std::string, WorkerInfo> absent = holds_;
  for (const auto& [id, member] : members_) {
    const v1::Worker& worker = member.worker;
    WorkerInfo& info = workers.emplace_back();
    info.set_name(worker.name());
    info.set_host(worker.host());
    info.set_connected(true);
    *info.mutable_device() = worker.device();
    *info.mutable_labels() = worker.labels();
    info.set_allows_job_code(worker.allows_job_code());
    info.set_doing(member.doing);
    info.set_reason(worker.problem());
    const bool usable = worker.problem().empty() || worker.allows_job_code();
    info.set_state(usable ? WorkerInfo::STATE_IDLE : WorkerInfo::STATE_NO_BACKEND);
    if (member.lease) {
      info.set_run_id(member.lease->run_id);
      info.set_state(WorkerInfo::STATE_BUSY);
    }
    if (const WorkerInfo* hold = FindHold(worker.name())) {
      const bool draining = member.lease && hold->state() == WorkerInfo::STATE_DRAINED;
      info.set_state(draining ? WorkerInfo::STATE_DRAINING : hold->state());
      info.set_reason(hold->reason());
      absent.erase(worker.name());
    }
  }
  for (auto& [name, hold] : absent) workers.push_back(std::move(hold));
  std::ranges::stable_sort(workers, {}, &WorkerInfo::name);
  return workers;
}

std::string Scheduler::Obstacle(const Run& run, const Member& member) const {
  if (std::string misfit = Misfit(run.needs, member.worker); !misfit.empty()) return misfit;
  if (const WorkerInfo* hold = FindHold(member.worker.name())) {
    return absl::StrCat(
        hold->state() == WorkerInfo::STATE_DRAINED ? "is drained" : "is quarantined",
        hold->reason().empty() ? "" : ": ", hold->reason());
  }
  const auto declined = run.declined.find(member.worker.id());
  return declined == run.declined.end() ? "" : "declined it: " + declined->second;
}

void Scheduler::Recount(Run& run) {
  run.fitting = static_cast<int>(std::ranges::count_if(
      members_, [&](const auto& entry) { return Obstacle(run, entry.second).empty(); }));
  ++offers_;
}

void Scheduler::Count(const Member& member, int change) {
  for (Run& run : runs_) {
    if (Obstacle(run, member).empty()) run.fitting += change;
  }
}

bool Scheduler::HasFit(const std::string& run_id) const {
  const Run& run = GetRun(run_id);
  return run.fitting > 0 || run.held > 0;
}

std::string Scheduler::Lack(const std::string& run_id) const {
  constexpr size_t kMaxNamed = 3;
  const Run& run = GetRun(run_id);
  if (HasFit(run_id)) return "";
  // Those of the right device are the ones to hear about.
  const std::string& device =
      run.needs.same_as ? run.needs.same_as->device_name() : run.needs.device;
  std::vector<const Member*> members;
  members.reserve(members_.size());
  for (const auto& [id, member] : members_) members.push_back(&member);
  std::ranges::stable_partition(members, [&](const Member* member) {
    return device.starts_with(member->worker.device().device_name());
  });
  std::string text = Describe(run.needs);
  for (const Member* member : std::span(members).first(std::min(members.size(), kMaxNamed))) {
    absl::StrAppend(&text, "; worker ", member->worker.name(), " ", Obstacle(run, *member));
  }
  if (members.size() > kMaxNamed) {
    absl::StrAppend(&text, "; ", members.size() - kMaxNamed, " more do not fit");
  }
  if (!run.last_departure.empty()) {
    absl::StrAppend(&text, "; ", run.last_departure);
  } else if (members_.empty()) {
    absl::StrAppend(&text, "; none is connected");
  }
  return text;
}

std::string Scheduler::WaitingFor(const std::string& run_id) const {
  const Run& run = GetRun(run_id);
  if (run.held > 0 || run.fitting == 0) return Lack(run_id);
  if (!run.needs.same_as && !MayBegin(run)) {
    return absl::StrCat("one of ", run.owner, "'s runs to end; an owner has ",
                        options_.max_begun_runs, " going at once");
  }
  if (run.needs.same_as && !run.HasWork()) return "its plan";
  return absl::StrCat("its turn: ", run.fitting,
                      run.fitting == 1 ? " worker fits, and is" : " workers fit, and are",
                      " on other runs");
}

std::vector<v1::Assignment> Scheduler::Assignments(const std::string& run_id,
                                                   absl::Time now) const {
  std::vector<v1::Assignment> assignments;
  for (const auto& [id, member] : members_) {
    if (!member.lease || member.lease->run_id != run_id) continue;
    v1::Assignment& assignment = assignments.emplace_back();
    assignment.set_worker(member.worker.name());
    assignment.set_doing(member.doing);
    assignment.set_seconds(absl::ToDoubleSeconds(now - member.doing_since));
  }
  std::ranges::stable_sort(assignments, {}, &v1::Assignment::worker);
  return assignments;
}

}  // namespace torchcts
