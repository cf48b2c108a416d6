#include "server/schedule/scheduler.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "tests/proto/support.h"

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
    Must(scheduler_.Touch(MakeWorker("a"), kStart));
    AddRun({.id = "run", .needs = {.device = "sim"}}, cases);
  }

  void AddRun(const Scheduler::NewRun& run, int cases) {
    scheduler_.AddRun(run);
    ASSERT_THAT(scheduler_.Bind("a", 0), ElementsAre(run.id));
    scheduler_.SetCases(run.id, EqualCases(cases));
  }

  // The run of the worker's next lease, after it has done its last.
  std::string Next(int second, const std::string& worker = "a") {
    scheduler_.Release(worker);
    const Lease* lease = scheduler_.Acquire(worker, kStart + absl::Seconds(second));
    if (lease == nullptr) return "";
    for (int index : lease->cases) scheduler_.MarkDone(lease->run_id, index);
    return lease->run_id;
  }

  Scheduler scheduler_{{.lease_timeout = kTimeout}};
};

TEST(ShardQueue, KeepsAGroupTogetherAndThePlansOrder) {
  ShardQueue queue(std::vector<ShardQueue::Case>{{1, 7}, {1, 8}, {1, 7}, {1}, {1}});
  EXPECT_THAT(queue.Take(1), ElementsAre(0, 2));
  EXPECT_THAT(queue.Take(1), ElementsAre(1));
  EXPECT_THAT(queue.Take(1), ElementsAre(3));
}

TEST(ShardQueue, StartsAHeavyCaseFirstWhereThereAreSeveralWorkers) {
  std::vector<ShardQueue::Case> cases(100);
  cases.back().cost = 100;
  EXPECT_THAT(ShardQueue(cases).Take(2), ElementsAre(99));
  ShardQueue ordered(cases);
  ordered.KeepOrder();
  EXPECT_EQ(ordered.Take(2).front(), 0);
}

TEST_F(SchedulerTest, ARunThatWindsDownStillAwaitsTheCaseThatWasBegun) {
  StartRun(100);
  const std::vector<int> shard = scheduler_.Acquire("a", kStart)->cases;
  ASSERT_GT(shard.size(), 2);
  EXPECT_FALSE(scheduler_.WindDown("run"));
  EXPECT_TRUE(scheduler_.ShouldYield("a", kStart));
  scheduler_.MarkDone("run", shard[0]);
  scheduler_.Release("a");
  EXPECT_FALSE(scheduler_.WindDown("run"));
  EXPECT_THAT(scheduler_.Acquire("a", kStart)->cases, ElementsAre(shard[1]));
  scheduler_.MarkDone("run", shard[1]);
  EXPECT_EQ(Next(0), "");
  EXPECT_TRUE(scheduler_.WindDown("run"));
}

TEST(ShardQueue, CutsAHugeRunIntoFewShardsThatShrink) {
  ShardQueue queue = EqualCases(250'000);
  std::vector<size_t> sizes;
  for (std::vector<int> shard; !(shard = queue.Take(8)).empty();) sizes.push_back(shard.size());
  EXPECT_EQ(sizes.front(), ShardQueue::kMaxShardCases);
  EXPECT_LE(sizes.back(), 21);  // Milliseconds, at the pace that is first assumed.
  EXPECT_LT(sizes.size(), 600);
}

TEST(ShardQueue, KeepsALargeLabsShardsLongerThanTheirLeasesTake) {
  ShardQueue queue = EqualCases(100'000);
  int shards = 0;
  for (std::vector<int> shard; !(shard = queue.Take(500)).empty(); ++shards) {
    for (const int index : shard) queue.MarkDone(index, /*milliseconds=*/20);
    EXPECT_TRUE(shards == 0 || shard.size() * 20 <= 1700) << shard.size();
  }
  EXPECT_LT(shards, 1500);
}

TEST(ShardQueue, SplitsAGroupThatIsTooLargeForOneMessage) {
  ShardQueue queue(std::vector<ShardQueue::Case>(2500, {1, 7}));
  EXPECT_EQ(queue.Take(1).size(), ShardQueue::kMaxShardCases);
}

TEST(Needs, MatchesDeviceIndexAndImport) {
  v1::Worker worker = MakeWorker("a");
  worker.mutable_device()->set_device_index(1);
  EXPECT_THAT(Misfit({.device = "auto"}, worker), IsEmpty());
  EXPECT_THAT(Misfit({.device = "sim:1"}, worker), IsEmpty());
  EXPECT_EQ(Misfit({.device = "sim:0"}, worker), "has device sim:1");
  EXPECT_EQ(Misfit({.device = "sim", .backend_import = "x"}, worker),
            "has no backend_import, and lacks --allow-job-code");
}

TEST(Needs, RequireReadsLabelsAndWhatTheWorkerFound) {
  v1::Worker worker = MakeWorker("a");
  (*worker.mutable_labels())["rack"] = "B2";
  worker.mutable_device()->set_pytorch_version("2.9.0+cu128");
  EXPECT_THAT(Misfit({.require = {{"rack", "b2"}, {"pytorch", "2.9.0"}}}, worker), IsEmpty());
  EXPECT_EQ(Misfit({.require = {{"rack", "B"}}}, worker), "has rack B2");
  EXPECT_EQ(Misfit({.require = {{"pytorch", "2.9"}}}, worker), "has pytorch 2.9.0+cu128");
  EXPECT_EQ(Misfit({.require = {{"driver", "5"}}}, worker), "has no driver");
}

TEST(Needs, AWheelIsJobCodeEvenWhereTheWorkerHasThatModule) {
  v1::Worker worker = MakeWorker("a");
  worker.mutable_device()->set_backend_import("x");
  EXPECT_EQ(Misfit({.backend_import = "x", .has_wheel = true}, worker), "lacks --allow-job-code");
  worker.set_allows_job_code(true);
  worker.set_problem("no such device");
  EXPECT_THAT(Misfit({.backend_import = "x", .has_wheel = true}, worker), IsEmpty());
  EXPECT_THAT(Misfit({.backend_import = "x"}, worker), HasSubstr("no such device"));
}

TEST(ShardQueue, SizesShardsByWhatCasesHaveTaken) {
  for (const double milliseconds : {10.0, 500.0}) {
    ShardQueue queue = EqualCases(100'000);
    for (int index : queue.Take(1, absl::Seconds(1))) queue.MarkDone(index, milliseconds);
    const auto size = static_cast<double>(queue.Take(1, absl::Seconds(5)).size());
    EXPECT_NEAR(size * milliseconds, 5000, 600);
  }
}

TEST(Needs, AutoIsNeitherTheCpuNorAnotherBackendsDevice) {
  EXPECT_THAT(Misfit({}, MakeWorker("a", "cpu")), HasSubstr("--device"));
  v1::Worker worker = MakeWorker("a", "cuda");
  worker.set_allows_job_code(true);
  EXPECT_THAT(Misfit({.backend_import = "npu", .has_wheel = true}, worker), HasSubstr("--device"));
  EXPECT_THAT(Misfit({.device = "cuda", .backend_import = "npu"}, worker), IsEmpty());
  worker.set_requested_device("auto");
  EXPECT_THAT(Misfit({.backend_import = "npu", .has_wheel = true}, worker), HasSubstr("--device"));
  EXPECT_THAT(Misfit({}, worker), IsEmpty());
}

TEST_F(SchedulerTest, ARunThatIsOutrankedIsNotYetTiedToABuild) {
  StartRun(10);
  scheduler_.AddRun({.id = "later", .priority = -1});
  EXPECT_THAT(scheduler_.Bind("a", 0), IsEmpty());
  scheduler_.RemoveRun("run");
  EXPECT_THAT(scheduler_.Bind("a", 0), ElementsAre("later"));
}

TEST_F(SchedulerTest, ARunNeverMixesBuilds) {
  StartRun(10);
  Must(scheduler_.Touch(MakeWorker("b", "sim", "b2"), kStart));
  EXPECT_EQ(scheduler_.Acquire("b", kStart), nullptr);
  scheduler_.Leave(MakeWorker("a"), "wedged", kStart);
  EXPECT_THAT(scheduler_.WaitingFor("run"), HasSubstr("worker b has executor build b2"));
  EXPECT_THAT(scheduler_.WaitingFor("run"), HasSubstr("worker a left: wedged"));
}

TEST_F(SchedulerTest, ALeaseLastsWhileTheHeartbeatDoes) {
  StartRun(40);
  const Lease lease = *scheduler_.Acquire("a", kStart);
  Must(scheduler_.Touch(MakeWorker("a"), kStart + kTimeout));
  EXPECT_THAT(scheduler_.Expire(kStart + 2 * kTimeout), IsEmpty());
  EXPECT_NE(scheduler_.Find("a", lease.id), nullptr);

  scheduler_.MarkDone("run", 0);
  EXPECT_EQ(scheduler_.Expire(kStart + 3 * kTimeout).size(), 1);
  EXPECT_EQ(scheduler_.Find("a", lease.id), nullptr);
  Must(scheduler_.Touch(MakeWorker("b"), kStart + 3 * kTimeout));
  EXPECT_THAT(scheduler_.Acquire("b", kStart)->cases, ElementsAre(1));
}

TEST_F(SchedulerTest, LeavingIsNeverCharged) {
  StartRun(1);
  for (int i = 0; i < 10; ++i) {
    const v1::Worker worker = MakeWorker(std::to_string(i));
    Must(scheduler_.Touch(worker, kStart));
    ASSERT_THAT(scheduler_.Acquire(worker.id(), kStart)->cases, ElementsAre(0));
    scheduler_.Leave(worker, "", kStart);
    EXPECT_FALSE(scheduler_.Touch(worker, kStart).ok());
  }
}

TEST_F(SchedulerTest, ALostChoreGoesToTheNextWorker) {
  Must(scheduler_.Touch(MakeWorker("a"), kStart));
  scheduler_.AddRun({.id = "run", .chores = {{Chore::Kind::kPrepare, "int8"}}});
  EXPECT_EQ(scheduler_.Acquire("a", kStart), nullptr) << "not before the run is bound";
  scheduler_.Bind("a", 0);
  ASSERT_NE(scheduler_.Acquire("a", kStart), nullptr);
  scheduler_.Expire(kStart + 2 * kTimeout);
  Must(scheduler_.Touch(MakeWorker("b"), kStart + 2 * kTimeout));
  EXPECT_EQ(scheduler_.Acquire("b", kStart)->chore->dtype, "int8");
}

TEST_F(SchedulerTest, ASharedWorkerServesOwnersInTurnsAndAnOwnersShortRunFirst) {
  StartRun(100'000);
  EXPECT_EQ(Next(0), "run");
  AddRun({.id = "bob's", .owner = "bob"}, 100'000);
  EXPECT_EQ(Next(5), "run") << "a turn is not cut short";
  EXPECT_EQ(Next(15), "bob's");
  AddRun({.id = "short", .owner = "bob"}, 1);
  EXPECT_EQ(Next(20), "short");
  EXPECT_EQ(Next(25), "bob's");
  EXPECT_EQ(Next(30), "run");
  AddRun({.id = "urgent", .owner = "bob", .priority = 1}, 100'000);
  for (int second = 31; second < 100; second += 10) EXPECT_EQ(Next(second), "urgent");
  EXPECT_THAT(scheduler_.WaitingFor("run"), HasSubstr("its turn"));
}

TEST_F(SchedulerTest, AnOwnerHasOnlySoManyRunsGoing) {
  Must(scheduler_.Touch(MakeWorker("a"), kStart));
  for (int i = 0; i < 10; ++i) scheduler_.AddRun({.id = std::to_string(i), .owner = "ci"});
  EXPECT_EQ(scheduler_.Bind("a", 0).size(), 8);
  EXPECT_THAT(scheduler_.WaitingFor("8"), HasSubstr("one of ci's runs"));
  AddRun({.id = "urgent", .owner = "ci", .priority = 1}, 1);
  for (const char* id : {"urgent", "3"}) scheduler_.RemoveRun(id);
  EXPECT_THAT(scheduler_.Bind("a", 0), ElementsAre("8"));
}

TEST_F(SchedulerTest, OnlyAWorkerThatHasCheckedItsFilesBeginsARun) {
  Must(scheduler_.Touch(MakeWorker("a"), kStart));
  scheduler_.AddRun({.id = "run", .epoch = 5});
  EXPECT_THAT(scheduler_.Bind("a", 4), IsEmpty());
  EXPECT_THAT(scheduler_.Bind("a", 5), ElementsAre("run"));
}

TEST_F(SchedulerTest, AnOverdueShardYieldsOnlyToSomebodyWhoWaits) {
  StartRun(100);
  scheduler_.Acquire("a", kStart);
  const absl::Time late = kStart + absl::Minutes(1);
  EXPECT_FALSE(scheduler_.ShouldYield("a", late));
  scheduler_.AddRun({.id = "next"});
  EXPECT_FALSE(scheduler_.ShouldYield("a", kStart + absl::Seconds(5)));
  EXPECT_TRUE(scheduler_.ShouldYield("a", late));
}

TEST_F(SchedulerTest, AWorkerThatDeclinesStaysOutOfThatRun) {
  StartRun(100);
  scheduler_.Acquire("a", kStart);
  scheduler_.Decline("a", "other hardware");
  EXPECT_EQ(Next(1), "");
  EXPECT_THAT(scheduler_.Lack("run"), HasSubstr("declined it: other hardware"));
}

}  // namespace
}  // namespace torchcts
