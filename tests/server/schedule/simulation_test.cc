// A lab on a virtual clock, with workers that come, go, die and are drained. The scheduler's rules
// are checked at each lease, against books that the simulation keeps by itself.
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <numeric>
#include <random>

#include "server/schedule/scheduler.h"
#include "tests/proto/support.h"

namespace torchcts {
namespace {

void Require(bool holds, const char* rule) {
  if (!holds) throw std::logic_error(rule);
}

struct Job {
  std::string owner;
  int cases = 0;
  int priority = 0;
  // "rack=" this. Empty: any worker.
  std::string rack;
  int submit_second = 0;
  // One case in this many kills whoever runs it. 0: none.
  int killer_every = 0;

  std::string id;
  std::string build;
  std::vector<double> seconds;  // What each case really takes, which its cost only hints at.
  std::vector<int> results;
  std::vector<bool> is_out;
  int waiting = 0;  // Cases with no result that no worker is known to hold.
  int finished = 0;
  int workers = 0;
  std::optional<int> end_second;

  bool Kills(int index) const { return killer_every > 0 && index % killer_every == 0; }
  double work() const { return std::accumulate(seconds.begin(), seconds.end(), 0.0); }
};

class Lab {
 public:
  // `mishaps` is how often, in a million worker-seconds, each kind of mishap strikes.
  Lab(uint32_t seed, int workers, int builds, int mishaps, std::vector<Job> jobs)
      : random_(seed), mishaps_(mishaps), builds_(builds), hands_(workers), jobs_(std::move(jobs)) {
    for (Hand& hand : hands_) Hire(hand);
  }

  const Job& job(int number) const { return jobs_[number]; }

  // `each_second` may look at the jobs.
  void RunToTheEnd(const std::function<void(int second)>& each_second = [](int) {}) {
    for (; !std::ranges::all_of(jobs_, [](const Job& job) { return job.end_second.has_value(); });
         ++second_) {
      Require(second_ < 100'000, "every run ends");
      for (Job& job : jobs_) {
        if (job.submit_second == second_) Submit(job);
      }
      for (Hand& hand : hands_) Step(hand);
      Bury();
      each_second(second_);
    }
    for (const Job& job : jobs_) {
      Require(std::ranges::count(job.results, 1) == job.cases, "each case has exactly one result");
    }
  }

 private:
  struct Hand {
    v1::Worker worker;
    Job* job = nullptr;
    uint64_t lease = 0;
    std::deque<int> cases;
    double done_seconds = 0;  // Of the first case.
    int drained_until = 0;
  };

  absl::Time Now() const { return absl::FromUnixSeconds(second_); }
  int Draw(int below) { return static_cast<int>(random_() % below); }
  bool Strikes() { return Draw(1'000'000) < mishaps_; }

  void Hire(Hand& hand) {
    const auto place = &hand - hands_.data();
    hand = {};
    hand.worker.set_id(std::to_string(++hired_));
    hand.worker.set_name(hand.worker.id());
    hand.worker.mutable_device()->set_backend_build(std::to_string(place / 2 % builds_));
    (*hand.worker.mutable_labels())["rack"] = std::to_string(place % 2);
  }

  void Submit(Job& job) {
    job.id = std::to_string(&job - jobs_.data());
    Scheduler::NewRun run = {.id = job.id, .owner = job.owner, .priority = job.priority};
    if (!job.rack.empty()) run.needs.require["rack"] = job.rack;
    scheduler_.AddRun(run);
  }

  void Plan(Job& job, const Hand& first) {
    std::vector<ShardQueue::Case> cases;
    for (int i = 0; i < job.cases; ++i) {
      const int cost = cases.emplace_back(1 + Draw(Draw(100) == 0 ? 1000 : 100), 1 + i / 3).cost;
      job.seconds.push_back(cost * (50 + Draw(100)) * 1e-4);
    }
    job.results.resize(job.cases);
    job.is_out.resize(job.cases);
    job.waiting = job.cases;
    job.build = first.worker.device().backend_build();
    scheduler_.SetCases(job.id, ShardQueue(cases));
  }

  bool Fits(const Job& job, const Hand& hand) const {
    return !job.end_second && job.build == hand.worker.device().backend_build() &&
           (job.rack.empty() || job.rack == hand.worker.labels().at("rack")) &&
           hand.drained_until == 0;
  }

  void Record(Job& job, int index) {
    job.results[index] += scheduler_.MarkDone(job.id, index, job.seconds[index] * 1000);
    if (++job.finished < job.cases) return;
    scheduler_.RemoveRun(job.id);
    job.end_second = second_;
  }

  static void Return(Hand& hand) {
    if (hand.job == nullptr) return;
    for (int index : hand.cases) hand.job->is_out[index] = false;
    hand.job->waiting += static_cast<int>(hand.cases.size());
    --hand.job->workers;
    hand.cases.clear();
    hand.job = nullptr;
    hand.done_seconds = 0;
  }

  int Share(const std::string& owner, const Hand& hand) const {
    int workers = 0;
    for (const Job& job : jobs_) workers += job.owner == owner && Fits(job, hand) ? job.workers : 0;
    return workers;
  }

  void Ask(Hand& hand) {
    scheduler_.Release(hand.worker.id());
    Return(hand);
    for (const std::string& id : scheduler_.Bind(hand.worker.id(), 0))
      Plan(jobs_[std::stoi(id)], hand);
    const Lease* lease = scheduler_.Acquire(hand.worker.id(), Now());
    Job* given = lease != nullptr ? &jobs_[std::stoi(lease->run_id)] : nullptr;
    for (const Job& other : jobs_) {
      if (other.waiting == 0 || !Fits(other, hand)) continue;
      Require(given != nullptr, "no worker idles while a run that it fits has work");
      Require(other.priority <= given->priority, "a higher priority comes first");
      Require(
          other.priority < given->priority || Share(given->owner, hand) <= Share(other.owner, hand),
          "the owner with fewer workers comes first");
    }
    if (given == nullptr) return;
    Require(Fits(*given, hand), "a run keeps to its build and labels, and off drained workers");
    hand.job = given;
    hand.lease = lease->id;
    hand.cases.assign(lease->cases.begin(), lease->cases.end());
    ++given->workers;
    for (int index : lease->cases) {
      Require(!given->is_out[index] && given->results[index] == 0, "no case is handed out twice");
      given->is_out[index] = true;
      --given->waiting;
    }
  }

  void SetDrain(Hand& hand, int until) {
    v1::WorkerInfo hold;
    hold.set_name(hand.worker.name());
    if (until > 0) hold.set_state(v1::WorkerInfo::STATE_DRAINED);
    scheduler_.SetHold(hold);
    hand.drained_until = until;
  }

  void Die(Hand& hand) {
    dead_[hand.worker.name()] = hand;
    Hire(hand);
  }

  void Step(Hand& hand) {
    Must(scheduler_.Touch(hand.worker, Now()));
    if (Strikes()) return Die(hand);
    if (Strikes()) {
      scheduler_.Leave(hand.worker, "", Now());
      Return(hand);
      return Hire(hand);
    }
    if (Strikes()) SetDrain(hand, second_ + 1 + Draw(60));
    if (hand.drained_until == second_) SetDrain(hand, 0);
    for (double left = 1; left > 0;) {
      if (hand.cases.empty()) Ask(hand);
      if (hand.cases.empty()) return;
      const int index = hand.cases.front();
      Job& job = *hand.job;
      if (job.Kills(index)) return Die(hand);
      const double needed = job.seconds[index] - hand.done_seconds;
      hand.done_seconds += left;
      left -= needed;
      if (left < 0) return;
      hand.done_seconds = 0;
      hand.cases.pop_front();
      Record(job, index);
      if (!job.end_second && scheduler_.ShouldYield(hand.worker.id(), Now())) Ask(hand);
    }
  }

  void Bury() {
    for (const Scheduler::LostWorker& lost : scheduler_.Expire(Now())) {
      Require(dead_.contains(lost.name), "only a silent worker is lost");
      Hand hand = dead_.extract(lost.name).mapped();
      if (lost.given_up) {
        Require(hand.job->Kills(*lost.given_up), "only a case that kills its workers is given up");
        hand.cases.clear();
        Record(*hand.job, *lost.given_up);
      }
      Return(hand);
    }
  }

  std::mt19937 random_;
  const int mishaps_;
  const int builds_;
  Scheduler scheduler_{{}};
  int second_ = 0;
  int hired_ = 0;
  std::vector<Hand> hands_;
  std::map<std::string, Hand> dead_;  // Until the scheduler notices.
  std::vector<Job> jobs_;
};

TEST(Simulation, AThousandWorkersWithMishapsKeepEveryRule) {
  std::vector<Job> jobs;
  jobs.reserve(24);
  std::mt19937 random(2);  // NOLINT(bugprone-random-generator-seed): it is meant to repeat.
  for (int i = 0; i < 24; ++i) {
    jobs.push_back({.owner = std::to_string(random() % 5),
                    .cases = i % 4 == 0 ? 20'000 : 300,
                    .priority = static_cast<int>(random() % 3),
                    .rack = i % 5 == 0 ? "1" : "",
                    .submit_second = static_cast<int>(random() % 60),
                    .killer_every = i % 8 == 0 ? 5000 : 0});
  }
  EXPECT_NO_THROW(Lab(1, 1000, /*builds=*/3, /*mishaps=*/1000, jobs).RunToTheEnd());
}

TEST(Simulation, AThousandWorkersAreSharedEquallyAndLeaveNoLongTail) {
  Lab lab(1, 1000, 1, 0,
          {{.owner = "release", .cases = 120'000},
           {.owner = "nightly", .cases = 120'000, .submit_second = 10},
           {.owner = "ann", .cases = 20, .submit_second = 50}});
  lab.RunToTheEnd([&](int second) {
    if (second < 25 || second >= 50) return;
    EXPECT_NEAR(lab.job(0).workers, 500, 1);
    EXPECT_NEAR(lab.job(1).workers, 500, 1);
  });
  EXPECT_LT(*lab.job(2).end_second, 50 + 2 + lab.job(2).work());
  const double longest_case = 15;
  EXPECT_LT(*lab.job(1).end_second, (lab.job(0).work() + lab.job(1).work()) / 1000 + longest_case);
}

TEST(Simulation, AFocusedRunGetsThroughAReleaseRunOnOneWorker) {
  for (const char* owner : {"release", "ann"}) {
    Lab lab(
        1, 1, 1, 0,
        {{.owner = "release", .cases = 2000}, {.owner = owner, .cases = 15, .submit_second = 99}});
    lab.RunToTheEnd();
    EXPECT_LT(*lab.job(1).end_second, 99 + 15 + lab.job(1).work());
  }
}

TEST(Simulation, SmallLabsKeepEveryRuleWhateverTheSeed) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    std::vector<Job> jobs(*rc::gen::inRange(1, 6));
    for (Job& job : jobs) {
      job = {.owner = *rc::gen::element<std::string>("a", "b", "c"),
             .cases = *rc::gen::inRange(1, 150),
             .priority = *rc::gen::inRange(0, 2),
             .rack = *rc::gen::element<std::string>("", "0"),
             .submit_second = *rc::gen::inRange(0, 30),
             .killer_every = *rc::gen::element(0, 70)};
    }
    Lab(seed, *rc::gen::inRange(1, 9), *rc::gen::inRange(1, 3), 5000, jobs).RunToTheEnd();
  }));
}

}  // namespace
}  // namespace torchcts
