#include "server/schedule/scheduler.h"

#include <algorithm>
#include <tuple>

namespace torchcts {

Scheduler::Scheduler(const SchedulerOptions& options)
    : options_(options), next_lease_id_(options.first_lease_id) {}

bool Scheduler::Run::HasWork() const {
  if (setting_up) return held == 0;
  return !pending.empty() || (cases && cases->queued_cost() > 0);
}

void Scheduler::AddRun(NewRun run) {
  const auto behind =
      std::ranges::find_if(runs_, [&](const Run& other) { return other.priority < run.priority; });
  const auto place = runs_.insert(behind, Run{std::move(run)});
  by_id_[place->id] = place;
  place->pending.assign(place->chores.begin(), place->chores.end());
  if (place->needs.same_as) begun_[place->owner].insert(place->priority);
  Recount(*place);
}

void Scheduler::RemoveRun(const std::string& run_id) {
  const Run& run = GetRun(run_id);
  for (auto& [id, member] : members_) {
    if (member.lease && member.lease->run_id == run_id) EndLease(member);
  }
  if (run.needs.same_as) begun_[run.owner].extract(run.priority);
  runs_.erase(by_id_.extract(run_id).mapped());
  ++offers_;
}

bool Scheduler::MayBegin(const Run& run) const {
  const auto begun = begun_.find(run.owner);
  return begun == begun_.end() || std::distance(begun->second.lower_bound(run.priority),
                                                begun->second.end()) < options_.max_begun_runs;
}

// An installed backend goes before job code.
bool Scheduler::HasBetterStart(const Run& run, const v1::Worker& worker) const {
  return !run.needs.has_wheel && NeedsJobCode(run.needs, worker) &&
         std::ranges::any_of(members_, [&](const auto& entry) {
           return !NeedsJobCode(run.needs, entry.second.worker) &&
                  Obstacle(run, entry.second).empty();
         });
}

std::vector<std::string> Scheduler::Bind(const std::string& worker_id, uint64_t epoch) {
  std::vector<std::string> bound;
  const auto member = members_.find(worker_id);
  if (member == members_.end()) return bound;
  const v1::Worker& worker = member->second.worker;
  // A run that has to wait anyway stays free for any build.
  const auto is_outranked = [&](const Run& run) {
    for (const Run& other : runs_) {
      if (other.priority <= run.priority) break;
      if (other.needs.same_as && other.HasWork() && Obstacle(other, member->second).empty())
        return true;
    }
    return false;
  };
  for (Run& run : runs_) {
    if (run.needs.same_as || run.fitting == 0 || run.epoch > epoch || !MayBegin(run) ||
        !Obstacle(run, member->second).empty() || HasBetterStart(run, worker) ||
        is_outranked(run)) {
      continue;
    }
    run.setting_up = NeedsJobCode(run.needs, worker);
    run.needs.same_as.emplace(worker.device()).set_job_code(run.setting_up);
    begun_[run.owner].insert(run.priority);
    Recount(run);
    bound.push_back(run.id);
  }
  return bound;
}

std::optional<v1::DeviceInfo> Scheduler::DeviceOf(const std::string& run_id) const {
  const Run& run = GetRun(run_id);
  return run.setting_up ? std::nullopt : run.needs.same_as;
}

void Scheduler::FinishSetUp(const std::string& run_id, v1::DeviceInfo device) {
  Run& run = GetRun(run_id);
  run.needs.same_as.emplace(std::move(device)).set_job_code(true);
  run.setting_up = false;
  Recount(run);
}

void Scheduler::SetCases(const std::string& run_id, ShardQueue cases) {
  GetRun(run_id).cases = std::move(cases);
  ++offers_;
}

bool Scheduler::MarkDone(const std::string& run_id, int index, double milliseconds) {
  return GetRun(run_id).cases->MarkDone(index, milliseconds);
}

bool Scheduler::WindDown(const std::string& run_id) {
  Run& run = GetRun(run_id);
  if (!run.cases->closed()) run.cases->Close();
  return run.held == 0 && !run.HasWork();
}

void Scheduler::Release(const std::string& worker_id) {
  if (const auto place = members_.find(worker_id); place != members_.end()) HandBack(place->second);
}

Scheduler::Run* Scheduler::Choose(const Member& member, absl::Time now) {
  std::vector<Run*> candidates;
  absl::flat_hash_map<std::string_view, int> held;  // By owner.
  for (Run& run : runs_) {
    if (!run.needs.same_as || !Obstacle(run, member).empty()) continue;
    held[run.owner] += run.held;
    const bool awaited = !run.cases && run.id == member.awaited_run && now < member.awaited_until;
    if (run.HasWork() || awaited) candidates.push_back(&run);
  }
  const auto rank = [&](const Run* run) {
    const int share = held[run->owner];
    // An owner who has other workers loses nothing by waiting, so only the rest take turns.
    const bool stays =
        run->owner == member.owner && (share > 0 || now - member.turn_began < options_.turn);
    const auto last = member.last_turns.find(run->owner);
    return std::tuple(-run->priority, share, !stays,
                      last == member.last_turns.end() ? absl::InfinitePast() : last->second,
                      run->cases ? run->cases->queued_cost() : 0);
  };
  return candidates.empty() ? nullptr : *std::ranges::min_element(candidates, {}, rank);
}

const Lease* Scheduler::Acquire(const std::string& worker_id, absl::Time now) {
  constexpr size_t kMaxOwners = 256;
  const auto place = members_.find(worker_id);
  if (place == members_.end() || place->second.lease) return nullptr;
  Member& member = place->second;
  Lease lease = {.began = now};
  Run* run = nullptr;
  while (!lease.chore && lease.cases.empty()) {
    run = Choose(member, now);
    if (run == nullptr || !run->HasWork()) return nullptr;
    if (run->setting_up) {
      lease.chore = {.kind = Chore::Kind::kSetUp};
    } else if (!run->pending.empty()) {
      lease.chore = std::move(run->pending.front());
      run->pending.pop_front();
    } else {
      lease.cases = run->cases->Take(run->fitting, options_.shard_length);
    }
  }
  lease.id = next_lease_id_++;
  lease.run_id = run->id;
  if (member.last_turns.empty() || member.owner != run->owner) member.turn_began = now;
  if (member.last_turns.size() > kMaxOwners) member.last_turns.clear();
  member.owner = run->owner;
  member.last_turns[run->owner] = now;
  BeginLease(member, std::move(lease));
  return &*member.lease;
}

const Lease* Scheduler::Find(const std::string& worker_id, uint64_t lease_id) const {
  const auto place = members_.find(worker_id);
  if (place == members_.end()) return nullptr;
  const std::optional<Lease>& lease = place->second.lease;
  return lease && lease->id == lease_id ? &*lease : nullptr;
}

void Scheduler::FinishChore(const std::string& worker_id, absl::Time now) {
  constexpr absl::Duration kPlanningTime = absl::Seconds(3);
  Member& member = members_.at(worker_id);
  member.awaited_run = member.lease->run_id;
  member.awaited_until = now + kPlanningTime;
  EndLease(member);
}

void Scheduler::Decline(const std::string& worker_id, const std::string& why) {
  Member& member = members_.at(worker_id);
  Run& run = GetRun(member.lease->run_id);
  HandBack(member);
  run.declined[worker_id] = why;
  Recount(run);
}

bool Scheduler::ShouldYield(const std::string& worker_id, absl::Time now) const {
  const Member& member = members_.at(worker_id);
  const Lease& lease = *member.lease;
  if (lease.chore) return false;
  const Run& run = GetRun(lease.run_id);
  if (run.cases->closed()) return true;
  if (now - lease.began < 2 * options_.shard_length) return false;
  if (run.cases->Unfinished(lease.cases).size() < 2) return false;
  if (run.fitting > run.held || holds_.contains(member.worker.name())) return true;
  return std::ranges::any_of(runs_, [&](const Run& other) {
    const bool wants_worker = other.needs.same_as ? other.HasWork() : MayBegin(other);
    return &other != &run && wants_worker && Obstacle(other, member).empty();
  });
}

Scheduler::LeaseChanges Scheduler::TakeLeaseChanges() {
  LeaseChanges changes;
  for (const std::string& worker_id : std::exchange(changed_leases_, {})) {
    std::optional<v1::StoredLease>& stored = changes[worker_id];
    const auto place = members_.find(worker_id);
    if (place == members_.end() || !place->second.lease || place->second.lease->chore) continue;
    const Lease& lease = *place->second.lease;
    stored.emplace().set_id(lease.id);
    stored->set_run_id(lease.run_id);
    *stored->mutable_worker() = place->second.worker;
    stored->set_token_id(place->second.token_id);
    stored->mutable_cases()->Assign(lease.cases.begin(), lease.cases.end());
  }
  return changes;
}

void Scheduler::Restore(const v1::StoredLease& stored, absl::Time now) {
  Touch(stored.worker(), now, stored.token_id()).IgnoreError();  // Nobody has left yet.
  Member& member = members_.at(stored.worker().id());
  member.away = true;
  BeginLease(member, {.id = stored.id(),
                      .run_id = stored.run_id(),
                      .cases = {stored.cases().begin(), stored.cases().end()},
                      .began = now});
}

void Scheduler::BeginLease(Member& member, Lease lease) {
  constexpr const char* kChores[] = {"probing", "preparing ", "loading the run's backend"};
  ++GetRun(lease.run_id).held;
  if (!lease.chore) changed_leases_.insert(member.worker.id());
  member.doing =
      lease.chore ? kChores[static_cast<int>(lease.chore->kind)] + lease.chore->dtype : "starting";
  member.doing_since = lease.began;
  member.lease = std::move(lease);
}

void Scheduler::EndLease(Member& member) {
  --GetRun(member.lease->run_id).held;
  if (!member.lease->chore) changed_leases_.insert(member.worker.id());
  member.doing.clear();
  member.lease.reset();
}

void Scheduler::HandBack(Member& member) {
  if (!member.lease) return;
  Run& run = GetRun(member.lease->run_id);
  const bool had_work = run.HasWork();
  if (!member.lease->chore) {
    run.cases->HandBack(member.lease->cases);
  } else if (!run.setting_up) {
    run.pending.push_front(*member.lease->chore);
  }
  EndLease(member);
  offers_ += run.HasWork() && !had_work;
}

}  // namespace torchcts
