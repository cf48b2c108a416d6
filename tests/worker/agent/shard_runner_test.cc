// Blame and recovery, against executors whose every death is scripted.
#include "worker/agent/shard_runner.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <set>

#include "tests/proto/support.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

// What a trial does.
enum Act {
  kPasses,
  kIsWrong,
  kCrashes,
  kHangs,
  kIsSlow,  // Over the limit, but not twice over.
  kCrashesOnce,
  kCrashesOnCpu,
  kCorrupts,         // Silently.
  kDiesIfCorrupted,  // In the CPU reference.
  kBreaksDevice,
  kRightlyBreaksDevice,
  kCrashesAnyCpuKernel,   // In its layout, which only a reference_only run gives CPU.
  kStraysInAnyCpuKernel,  // Which CPU survives, by luck.
  kWedgesDevice,
};

struct World {
  // Trials are named by their positions.
  std::map<std::string, std::vector<Act>> cases;
  bool unhealthy = false;
  bool crashed_once = false;
  int spawned = 0;
  size_t most_queued = 0;
};

class FakeExecutor final : public Executor {
 public:
  explicit FakeExecutor(World& world) : world_(world) { requests_.emplace_back(); }

  void Send(const v1::ExecutorRequest& request) override {
    if (!request.has_configure()) requests_.push_back(request);
    world_.most_queued = std::max(world_.most_queued, requests_.size());
  }

  absl::StatusOr<Answer> Receive(absl::Duration limit) override {
    const v1::ExecutorRequest request = requests_.at(0);
    requests_.pop_front();
    if (request.has_run_case()) return Run(request.run_case(), limit);
    Answer answer;
    if (request.has_health_check()) {
      touched_device_ = true;
      answer.reply.mutable_health()->set_problem(world_.unhealthy ? "no answer" : "");
    } else {
      answer.reply.mutable_hello();
    }
    return answer;
  }

  bool is_printing() const override { return false; }

 private:
  static Answer Die(const std::string& trial, TrialStage stage, bool hung = false) {
    Demise demise = {.cause = "died", .stage = stage, .trial = trial, .call = "aten::sin(self)"};
    demise.death.set_timed_out(hung);
    return {.demise = demise, .output = "last words"};
  }

  Answer Run(const RunCase& request, absl::Duration limit) {
    EXPECT_FALSE(request.reference_only() && touched_device_);
    Answer answer = {.output = "printed"};
    v1::ExecutorReply::Finished& finished = *answer.reply.mutable_finished();
    v1::CaseResult& result = *finished.mutable_result();
    result.set_id(request.id());
    int position = 0;
    for (const Act act : world_.cases.at(request.id())) {
      const std::string trial = std::to_string(position++);
      const auto is_in = [&](const auto& list) { return std::ranges::count(list, trial) > 0; };
      if (is_in(request.skip_trials())) continue;
      if (!request.only_trials().empty() && !is_in(request.only_trials())) continue;
      if (act == kCrashesOnCpu || (act == kDiesIfCorrupted && corrupted_)) {
        return Die(trial, TrialStage::kReference);
      }
      if (act == kCrashesAnyCpuKernel) return Die(trial, TrialStage::kDevice);
      if (request.reference_only()) {
        result.add_left_out()->set_reason(act == kStraysInAnyCpuKernel ? "framework_bug"
                                                                       : "cpu_not_applicable");
        continue;
      }
      world_.unhealthy |= act == kWedgesDevice;
      corrupted_ |= act == kCorrupts;
      if (act == kCrashes || act == kWedgesDevice || act == kStraysInAnyCpuKernel ||
          (act == kCrashesOnce && !std::exchange(world_.crashed_once, true))) {
        return Die(trial, TrialStage::kDevice);
      }
      if (act == kHangs || (act == kIsSlow && limit < absl::Seconds(180))) {
        return Die(trial, TrialStage::kDevice, /*hung=*/true);
      }
      if (act == kIsSlow) result.set_duration_ms(180'000);
      result.set_trials(result.trials() + 1);
      if (act == kIsWrong || act == kBreaksDevice) result.add_failures()->set_trial(trial);
      if (act == kBreaksDevice || act == kRightlyBreaksDevice) {
        finished.set_broken_by_trial(trial);
        break;
      }
    }
    result.set_failed_trials(result.failures_size());
    result.set_status(result.trials() == 0 ? v1::STATUS_SKIP : v1::STATUS_PASS);
    if (result.failed_trials() > 0) result.set_status(v1::STATUS_FAIL);
    return answer;
  }

  World& world_;
  std::deque<v1::ExecutorRequest> requests_;
  bool corrupted_ = false;
  bool touched_device_ = false;
};

class ShardRunnerTest : public ::testing::Test {
 protected:
  // The cases are named "case0", "case1" and so on.
  absl::Status TryRun(const std::vector<std::vector<Act>>& cases) {
    v1::Task::Shard shard;
    for (const std::vector<Act>& trials : cases) {
      const std::string id = absl::StrCat("case", shard.cases_size());
      world_.cases[id] = trials;
      auto& entry = *shard.add_cases();
      entry.set_id(id);
      entry.set_isolated(id == isolated_);
      entry.mutable_trials()->Assign(only_.begin(), only_.end());
    }
    ExecutorPool pool({.spawn = [this] {
      ++world_.spawned;
      return std::make_unique<FakeExecutor>(world_);
    }});
    pool.BeginRun(settings_, /*known_healthy=*/false);
    return RunShard(
        pool, shard,
        {.on_start = [](const std::string&) {},
         .on_result = [this](v1::CaseResult done) { results_.push_back(std::move(done)); }});
  }

  v1::CaseResult RunOne(const std::vector<Act>& trials) {
    Must(TryRun({trials}));
    return results_.at(0);
  }

  std::vector<v1::Status> Statuses() const {
    std::vector<v1::Status> statuses(results_.size());
    std::ranges::transform(results_, statuses.begin(), &v1::CaseResult::status);
    return statuses;
  }

  World world_;
  v1::RunSettings settings_;
  std::vector<std::string> only_;
  std::string isolated_;
  std::vector<v1::CaseResult> results_;
};

TEST_F(ShardRunnerTest, SendsCasesAheadToOneExecutor) {
  Must(TryRun({{kPasses}, {kIsWrong}, {kPasses}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_PASS, v1::STATUS_FAIL, v1::STATUS_PASS));
  EXPECT_EQ(results_[1].failures(0).output_tail(), "printed");
  EXPECT_EQ(world_.spawned, 1);
  EXPECT_EQ(world_.most_queued, 3);
}

TEST_F(ShardRunnerTest, ACrashIsChargedToItsTrialAndHidesNoOther) {
  Must(TryRun({{kPasses}, {kIsWrong, kCrashes, kIsWrong, kPasses}, {kPasses}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_PASS, v1::STATUS_ERROR, v1::STATUS_PASS));
  const v1::CaseResult& result = results_[1];
  EXPECT_EQ(result.trials(), 4);
  EXPECT_EQ(result.failed_trials(), 3);
  ASSERT_EQ(result.failures_size(), 3);
  EXPECT_EQ(result.failures(0).trial(), "1");
  EXPECT_EQ(result.failures(0).error_type(), "ProcessCrash");
  EXPECT_EQ(result.failures(0).overload(), "aten::sin");
  EXPECT_EQ(result.failures(0).output_tail(), "last words");
}

TEST_F(ShardRunnerTest, ACaseWhoseOnlyTrialCrashesIsNoSkip) {
  const v1::CaseResult result = RunOne({kCrashes});
  EXPECT_EQ(result.status(), v1::STATUS_ERROR);
  EXPECT_EQ(result.trials(), 1);
}

TEST_F(ShardRunnerTest, AChosenTrialThatCrashesBringsInNoOthers) {
  only_ = {"1"};
  EXPECT_EQ(RunOne({kIsWrong, kCrashes}).failures_size(), 1);
}

TEST_F(ShardRunnerTest, StopsACaseAfterThreeCrashesOrOneHang) {
  Must(TryRun({std::vector(9, kCrashes), {kHangs, kHangs}}));
  EXPECT_EQ(results_[0].failures_size(), 3);
  EXPECT_THAT(results_[0].failures(0).message(), HasSubstr("later trials were not tried"));
  ASSERT_EQ(results_[1].failures_size(), 1);
  EXPECT_EQ(results_[1].failures(0).error_type(), "TimeoutError");
}

TEST_F(ShardRunnerTest, ASlowTrialIsAnErrorThatNamesTheFlag) {
  const v1::CaseResult result = RunOne({kIsSlow});
  EXPECT_EQ(result.status(), v1::STATUS_ERROR);
  EXPECT_THAT(result.failures(0).message(), HasSubstr("--subprocess-timeout"));
}

TEST_F(ShardRunnerTest, ADeathWithNoOwnerIsStillAnError) {
  Must(TryRun({{kPasses}, {kCrashesOnce, kPasses}}));
  EXPECT_EQ(results_[1].status(), v1::STATUS_ERROR);
  EXPECT_THAT(results_[1].failures(0).message(), HasSubstr("did not happen again"));
}

TEST_F(ShardRunnerTest, CpusOwnCrashIsExcusedButIsNoPass) {
  Must(TryRun({{kCrashesOnCpu, kPasses}, {kCrashesOnCpu}, {kCrashesOnCpu, kIsWrong}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_PASS, v1::STATUS_SKIP, v1::STATUS_FAIL));
  EXPECT_EQ(results_[0].trials(), 1);
  EXPECT_EQ(results_[0].left_out(0).reason(), "framework_bug");
  EXPECT_EQ(results_[1].skip_reason(), "framework_bug");
}

TEST_F(ShardRunnerTest, ACaseThatCpuKeepsCrashingInIsNotSkippedUnjudged) {
  std::vector<Act> trials(40, kCrashesOnCpu);
  trials.push_back(kIsWrong);
  EXPECT_EQ(RunOne(trials).status(), v1::STATUS_ERROR);
}

TEST_F(ShardRunnerTest, ACrashOnCpuAfterAnEarlierTrialsDamageIsTheBackends) {
  const v1::CaseResult result = RunOne({kCorrupts, kDiesIfCorrupted});
  EXPECT_EQ(result.status(), v1::STATUS_ERROR);
  EXPECT_EQ(result.failures(0).trial(), "") << "only the whole case shows it again";
  EXPECT_THAT(result.failures(0).message(), HasSubstr("earlier trials"));
}

TEST_F(ShardRunnerTest, NamesTheEarlierCaseThatDidTheDamage) {
  for (int culprit = 0; culprit < 7; ++culprit) {
    std::vector<std::vector<Act>> cases(7, {kPasses});
    cases[culprit] = {kCorrupts};
    cases.push_back({kDiesIfCorrupted});
    Must(TryRun(cases));
    EXPECT_THAT(results_.back().failures(0).message(),
                HasSubstr(absl::StrCat("ran case", culprit, " before")));
  }
}

TEST_F(ShardRunnerTest, TrialsAfterOneThatBrokeTheDeviceRunInANewExecutor) {
  const v1::CaseResult result = RunOne({kIsWrong, kBreaksDevice, kPasses, kIsWrong});
  EXPECT_EQ(result.status(), v1::STATUS_FAIL);
  EXPECT_EQ(result.trials(), 4);
  EXPECT_EQ(result.failed_trials(), 3);
  EXPECT_EQ(result.failures_size(), 3);
  EXPECT_EQ(world_.spawned, 2);
}

TEST_F(ShardRunnerTest, ABrokenTrialStaysAFailureThoughTheRestPass) {
  EXPECT_EQ(RunOne({kBreaksDevice, kPasses}).status(), v1::STATUS_FAIL);
}

TEST_F(ShardRunnerTest, AnExpectedErrorMayBreakTheDevice) {
  const v1::CaseResult result = RunOne({kRightlyBreaksDevice, kPasses});
  EXPECT_EQ(result.status(), v1::STATUS_PASS);
  EXPECT_EQ(result.failed_trials(), 0);
}

TEST_F(ShardRunnerTest, ADeathOnTheDeviceIsExcusedIfCpuDiesOfThatLayoutToo) {
  const v1::CaseResult result = RunOne({kCrashesAnyCpuKernel, kPasses});
  EXPECT_EQ(result.status(), v1::STATUS_PASS);
  EXPECT_EQ(result.left_out(0).reason(), "framework_bug");
}

TEST_F(ShardRunnerTest, ADeathOnTheDeviceIsExcusedIfCpuWritesOutOfBoundsInThatTrial) {
  const v1::CaseResult result = RunOne({kStraysInAnyCpuKernel, kPasses, kCrashes});
  ASSERT_EQ(result.failures_size(), 1);
  EXPECT_EQ(result.failures(0).trial(), "2");
  EXPECT_EQ(result.left_out(0).reason(), "framework_bug");
}

TEST_F(ShardRunnerTest, AWedgedDeviceEndsTheWorkAndNamesTheCase) {
  EXPECT_THAT(TryRun({{kPasses}, {kWedgesDevice}, {kPasses}}),
              FailsWith(absl::StatusCode::kFailedPrecondition,
                        "after case1 killed its executor, the device is wedged"));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_PASS));
}

TEST_F(ShardRunnerTest, ADeviceThatNeverPassedItsHealthCheckIsStillTested) {
  world_.unhealthy = true;
  Must(TryRun({{kCrashes}, {kIsWrong}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_ERROR, v1::STATUS_FAIL));
}

TEST_F(ShardRunnerTest, AnExecutorPerCaseKeepsDamageIn) {
  settings_.set_executor_per_case(true);
  Must(TryRun({{kCorrupts}, {kDiesIfCorrupted}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_PASS, v1::STATUS_PASS));
}

TEST_F(ShardRunnerTest, AnIsolatedCaseNeitherMeetsDamageNorLeavesAny) {
  isolated_ = "case2";
  Must(TryRun(
      {{kPasses}, {kCorrupts}, {kDiesIfCorrupted, kCorrupts}, {kDiesIfCorrupted}, {kPasses}}));
  EXPECT_EQ(Statuses(), std::vector(5, v1::STATUS_PASS));
  EXPECT_EQ(world_.spawned, 3);
}

TEST_F(ShardRunnerTest, TheExecutorThatFinishesAnIsolatedCaseAfterItsCrashRunsNoOther) {
  isolated_ = "case0";
  Must(TryRun({{kCrashes, kCorrupts}, {kDiesIfCorrupted}}));
  EXPECT_THAT(Statuses(), ElementsAre(v1::STATUS_ERROR, v1::STATUS_PASS));
}

}  // namespace
}  // namespace torchcts
