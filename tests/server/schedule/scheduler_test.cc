#include "server/schedule/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck.h>

#include <algorithm>
#include <random>
#include <set>

namespace torchcts {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr absl::Time kStart = absl::UnixEpoch();
constexpr absl::Duration kTimeout = absl::Seconds(20);

v1::Worker MakeWorker(const std::string& id, const std::string& device = "sim",
                      const std::string& build = "b1") {
  v1::Worker worker;
  worker.set_id(id);
  worker.set_name(id);
  worker.mutable_device()->set_device_name(device);
  worker.mutable_device()->set_executor_build(build);
  return worker;
}

ShardQueue EqualCases(int count) { return ShardQueue(std::vector<ShardQueue::Case>(count)); }

class SchedulerTest : public ::testing::Test {
 protected:
  void StartRun(int cases) {
    scheduler_.Touch(MakeWorker("a"), kStart);
    scheduler_.AddRun("run", {.device = "sim"}, {});
    ASSERT_TRUE(scheduler_.Bind("run"));
    scheduler_.SetCases("run", EqualCases(cases));
  }

  Scheduler scheduler_{{.lease_timeout = kTimeout}};
};

TEST(ShardQueue, KeepsAGroupTogetherAndThePlansOrder) {
  ShardQueue queue(std::vector<ShardQueue::Case>{{1, "add"}, {1, "sin"}, {1, "add"}, {1}, {1}});
  EXPECT_THAT(queue.Take(1), ElementsAre(0, 2));
  EXPECT_THAT(queue.Take(1), ElementsAre(1));
  EXPECT_THAT(queue.Take(1), ElementsAre(3));
}

TEST(ShardQueue, StartsAHeavyCaseFirstWhereThereAreSeveralWorkers) {
  std::vector<ShardQueue::Case> cases(100);
  cases.back().cost = 100;
  EXPECT_THAT(ShardQueue(cases).Take(2), ElementsAre(99));
}

TEST(ShardQueue, CutsAHugeRunIntoFewShardsThatShrink) {
  ShardQueue queue = EqualCases(250'000);
  std::vector<size_t> sizes;
  for (std::vector<int> shard; !(shard = queue.Take(8)).empty();) sizes.push_back(shard.size());
  EXPECT_EQ(sizes.front(), ShardQueue::kMaxShardCases);
  EXPECT_EQ(sizes.back(), 1);
  EXPECT_LT(sizes.size(), 600);
}

TEST(ShardQueue, SplitsAGroupThatIsTooLargeForOneMessage) {
  ShardQueue queue(std::vector<ShardQueue::Case>(2500, {1, "one"}));
  EXPECT_EQ(queue.Take(1).size(), ShardQueue::kMaxShardCases);
}

TEST(Needs, MatchesDeviceIndexAndImport) {
  v1::Worker worker = MakeWorker("a");
  worker.mutable_device()->set_device_index(1);
  EXPECT_THAT(Misfit({.device = "auto"}, worker), IsEmpty());
  EXPECT_THAT(Misfit({.device = "sim:1"}, worker), IsEmpty());
  EXPECT_EQ(Misfit({.device = "sim:0"}, worker), "has device sim:1");
  EXPECT_EQ(Misfit({.device = "sim", .backend_import = "x"}, worker), "has no backend_import");
}

TEST_F(SchedulerTest, AutoPrefersAnAccelerator) {
  for (const char* device : {"cpu", "sim"}) scheduler_.Touch(MakeWorker(device, device), kStart);
  scheduler_.AddRun("run", {}, {});
  EXPECT_EQ(scheduler_.Bind("run")->device_name(), "sim");
}

TEST_F(SchedulerTest, ARunNeverMixesBuilds) {
  StartRun(10);
  scheduler_.Touch(MakeWorker("b", "sim", "b2"), kStart);
  EXPECT_EQ(scheduler_.Acquire("b"), nullptr);
  scheduler_.Leave(MakeWorker("a"), "wedged", kStart);
  EXPECT_THAT(scheduler_.WaitingFor("run"), HasSubstr("worker b has executor build b2"));
  EXPECT_THAT(scheduler_.WaitingFor("run"), HasSubstr("worker a gave up: wedged"));
}

TEST_F(SchedulerTest, ALeaseLastsWhileTheHeartbeatDoes) {
  StartRun(40);
  const Lease lease = *scheduler_.Acquire("a");
  scheduler_.Touch(MakeWorker("a"), kStart + kTimeout);
  EXPECT_THAT(scheduler_.Expire(kStart + 2 * kTimeout), IsEmpty());
  EXPECT_NE(scheduler_.Find("a", lease.id), nullptr);

  scheduler_.MarkDone("run", 0);
  EXPECT_EQ(scheduler_.Expire(kStart + 3 * kTimeout).size(), 1);
  EXPECT_EQ(scheduler_.Find("a", lease.id), nullptr);
  scheduler_.Touch(MakeWorker("b"), kStart + 3 * kTimeout);
  EXPECT_THAT(scheduler_.Acquire("b")->cases, ElementsAre(1));
}

TEST_F(SchedulerTest, LeavingIsNeverCharged) {
  StartRun(1);
  for (int i = 0; i < 10; ++i) {
    const v1::Worker worker = MakeWorker(std::to_string(i));
    scheduler_.Touch(worker, kStart);
    ASSERT_THAT(scheduler_.Acquire(worker.id())->cases, ElementsAre(0));
    scheduler_.Leave(worker, "", kStart);
    EXPECT_FALSE(scheduler_.Touch(worker, kStart));
  }
}

TEST_F(SchedulerTest, ALostChoreGoesToTheNextWorker) {
  scheduler_.Touch(MakeWorker("a"), kStart);
  scheduler_.AddRun("run", {}, {{Chore::Kind::kPrepare, "int8"}});
  EXPECT_EQ(scheduler_.Acquire("a"), nullptr) << "not before the run is bound";
  scheduler_.Bind("run");
  ASSERT_NE(scheduler_.Acquire("a"), nullptr);
  scheduler_.Expire(kStart + 2 * kTimeout);
  scheduler_.Touch(MakeWorker("b"), kStart + 2 * kTimeout);
  EXPECT_EQ(scheduler_.Acquire("b")->chore->dtype, "int8");
}

// Workers that leave, die and report late, on a virtual clock.
class Simulation {
 public:
  Simulation(uint32_t seed, int cases, int workers) : random_(seed), results_(cases) {
    std::vector<ShardQueue::Case> weights;
    for (int i = 0; i < cases; ++i) {
      weights.push_back({.cost = Draw(1000), .group = std::to_string(Draw(cases))});
      if (Draw(40) == 0) killers_.insert(i);
    }
    workers_.resize(workers);
    for (Hand& hand : workers_) Replace(hand);
    scheduler_.AddRun("run", {.same_as = MakeWorker("").device()}, {});
    scheduler_.SetCases("run", ShardQueue(weights));
  }

  void RunAndCheck() {
    for (int step = 0; scheduler_.UnfinishedCases("run") > 0; ++step) {
      RC_ASSERT(step < 100'000);
      now_ += absl::Seconds(4);
      for (Hand& hand : workers_) Step(hand);
      for (const Scheduler::LostWorker& lost : scheduler_.Expire(now_)) {
        if (!lost.given_up) continue;
        RC_ASSERT(killers_.contains(*lost.given_up));
        Report(*lost.given_up);
      }
      if (!late_.empty() && Draw(10) == 0) {
        Report(late_.back());
        late_.pop_back();
      }
    }
    RC_ASSERT(std::ranges::all_of(results_, [](int count) { return count == 1; }));
  }

 private:
  struct Hand {
    v1::Worker worker;
    std::vector<int> cases;
  };

  int Draw(int below) { return static_cast<int>(random_() % below); }
  void Replace(Hand& hand) { hand = {.worker = MakeWorker(std::to_string(++hired_))}; }
  void Report(int index) { results_[index] += scheduler_.MarkDone("run", index); }

  void Step(Hand& hand) {
    RC_ASSERT(scheduler_.Touch(hand.worker, now_));
    if (hand.cases.empty()) {
      if (const Lease* lease = scheduler_.Acquire(hand.worker.id())) hand.cases = lease->cases;
      for (int index : hand.cases) {
        RC_ASSERT(results_[index] == 0);
        for (const Hand& other : workers_) {
          RC_ASSERT(&other == &hand || std::ranges::count(other.cases, index) == 0);
        }
      }
    } else if (killers_.contains(hand.cases.back())) {
      Replace(hand);
    } else if (Draw(50) == 0) {
      late_.push_back(hand.cases.back());
      Replace(hand);
    } else if (Draw(50) == 0) {
      scheduler_.Leave(hand.worker, "", now_);
      Replace(hand);
    } else {
      Report(hand.cases.back());
      hand.cases.pop_back();
    }
  }

  std::mt19937 random_;
  Scheduler scheduler_{{.lease_timeout = kTimeout}};
  absl::Time now_ = kStart;
  std::vector<Hand> workers_;
  int hired_ = 0;
  std::set<int> killers_;  // Cases that kill whoever runs them.
  std::vector<int> late_;
  std::vector<int> results_;
};

TEST(Scheduler, EveryCaseGetsOneResultAndOnlyKillersAreGivenUp) {
  EXPECT_TRUE(rc::check([](uint32_t seed) {
    Simulation(seed, *rc::gen::inRange(1, 200), *rc::gen::inRange(1, 9)).RunAndCheck();
  }));
}

}  // namespace
}  // namespace torchcts
