#include "server/schedule/scheduler.h"

#include <absl/strings/str_cat.h>

#include <algorithm>

namespace torchcts {

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options), next_lease_id_(options.first_lease_id) {}

void Scheduler::AddRun(const std::string& run_id, Needs needs, std::vector<Chore> chores) {
  runs_.push_back({.id = run_id, .needs = std::move(needs)});
  std::ranges::move(chores, std::back_inserter(runs_.back().chores));
}

void Scheduler::RemoveRun(const std::string& run_id) {
  for (auto& [id, member] : members_) {
    if (member.lease && member.lease->run_id == run_id) member.lease.reset();
  }
  runs_.remove_if([&](const Run& run) { return run.id == run_id; });
}

std::optional<v1::DeviceInfo> Scheduler::Bind(const std::string& run_id) {
  Run& run = GetRun(run_id);
  const v1::DeviceInfo* chosen = nullptr;
  for (const auto& [id, member] : members_) {
    if (!Misfit(run.needs, member.worker).empty()) continue;
    if (chosen == nullptr || chosen->device_name() == "cpu") chosen = &member.worker.device();
  }
  if (chosen != nullptr) run.needs.same_as = *chosen;
  return run.needs.same_as;
}

void Scheduler::SetCases(const std::string& run_id, ShardQueue cases) {
  GetRun(run_id).cases = std::move(cases);
}

bool Scheduler::MarkDone(const std::string& run_id, int index) {
  return GetRun(run_id).cases.MarkDone(index);
}

size_t Scheduler::UnfinishedCases(const std::string& run_id) const {
  return GetRun(run_id).cases.unfinished();
}

bool Scheduler::Fits(const std::string& run_id, const v1::Worker& worker) const {
  return Misfit(GetRun(run_id).needs, worker).empty();
}

std::string Scheduler::WaitingFor(const std::string& run_id) const {
  constexpr size_t kMaxNamed = 3;
  const Run& run = GetRun(run_id);
  if (CountWorkers(run) > 0) return "";
  std::string text = Describe(run.needs);
  size_t named = 0;
  for (const auto& [id, member] : members_) {
    if (named++ == kMaxNamed) {
      absl::StrAppend(&text, "; ", members_.size() - kMaxNamed, " more do not fit");
      break;
    }
    absl::StrAppend(&text, "; worker ", member.worker.name(), " ",
                    Misfit(run.needs, member.worker));
  }
  if (!run.last_departure.empty()) {
    absl::StrAppend(&text, "; ", run.last_departure);
  } else if (members_.empty()) {
    absl::StrAppend(&text, "; none is connected");
  }
  return text;
}

bool Scheduler::Touch(const v1::Worker& worker, absl::Time now) {
  if (departed_.contains(worker.id())) return false;
  auto [place, is_new] = members_.try_emplace(worker.id());
  if (is_new) place->second.worker = worker;
  place->second.last_seen = now;
  return true;
}

const Lease* Scheduler::Acquire(const std::string& worker_id) {
  const auto place = members_.find(worker_id);
  if (place == members_.end()) return nullptr;
  Member& member = place->second;
  HandBack(member);
  for (Run& run : runs_) {
    if (!run.needs.same_as || !Misfit(run.needs, member.worker).empty()) continue;
    Lease lease = {.run_id = run.id};
    if (!run.chores.empty()) {
      lease.chore = std::move(run.chores.front());
      run.chores.pop_front();
    } else {
      lease.cases = run.cases.Take(CountWorkers(run));
      if (lease.cases.empty()) continue;
    }
    lease.id = next_lease_id_++;
    return &member.lease.emplace(std::move(lease));
  }
  return nullptr;
}

const Lease* Scheduler::Find(const std::string& worker_id, uint64_t lease_id) const {
  const auto place = members_.find(worker_id);
  if (place == members_.end()) return nullptr;
  const std::optional<Lease>& lease = place->second.lease;
  return lease && lease->id == lease_id ? &*lease : nullptr;
}

void Scheduler::FinishChore(const std::string& worker_id) { members_.at(worker_id).lease.reset(); }

void Scheduler::Leave(const v1::Worker& worker, const std::string& problem, absl::Time now) {
  departed_[worker.id()] = now;
  if (auto node = members_.extract(worker.id())) HandBack(node.mapped());
  NoteDeparture(worker, problem.empty() ? "was stopped" : absl::StrCat("gave up: ", problem));
}

std::vector<Scheduler::LostWorker> Scheduler::Expire(absl::Time now) {
  const absl::Time horizon = now - options_.lease_timeout;
  std::erase_if(departed_, [&](const auto& entry) { return entry.second < horizon; });
  std::vector<LostWorker> lost;
  for (auto place = members_.begin(); place != members_.end();) {
    Member& member = place->second;
    if (member.last_seen >= horizon) {
      ++place;
      continue;
    }
    LostWorker& loss = lost.emplace_back(LostWorker{.name = member.worker.name()});
    if (!member.lease || member.lease->chore) {
      HandBack(member);
    } else if (const Lease& lease = *member.lease;
               GetRun(lease.run_id).cases.Lose(lease.cases, options_.max_worker_losses)) {
      loss.run_id = lease.run_id;
      loss.given_up = lease.cases[0];
    }
    NoteDeparture(member.worker, "stopped answering");
    place = members_.erase(place);
  }
  return lost;
}

Scheduler::Run& Scheduler::GetRun(const std::string& run_id) {
  return *std::ranges::find(runs_, run_id, &Run::id);
}

const Scheduler::Run& Scheduler::GetRun(const std::string& run_id) const {
  return *std::ranges::find(runs_, run_id, &Run::id);
}

int Scheduler::CountWorkers(const Run& run) const {
  return static_cast<int>(std::ranges::count_if(
      members_, [&](const auto& entry) { return Misfit(run.needs, entry.second.worker).empty(); }));
}

void Scheduler::HandBack(Member& member) {
  if (!member.lease) return;
  Run& run = GetRun(member.lease->run_id);
  if (member.lease->chore) run.chores.push_front(*member.lease->chore);
  run.cases.HandBack(member.lease->cases);
  member.lease.reset();
}

void Scheduler::NoteDeparture(const v1::Worker& worker, const std::string& how) {
  for (Run& run : runs_) {
    if (Misfit(run.needs, worker).empty()) {
      run.last_departure = absl::StrCat("worker ", worker.name(), " ", how);
    }
  }
}

}  // namespace torchcts
