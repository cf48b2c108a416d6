// Triage, against executors whose failures follow from what they have run.
#include "worker/agent/triage.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <deque>
#include <functional>

namespace torchcts {
namespace {

using ::testing::Contains;
using ::testing::HasSubstr;
using ::testing::Not;
using v1::TriageFinding;

enum Act { kPasses, kIsWrong, kCrashes, kCrashesOnCpu };
// Each as "ID#TRIAL".
using Names = std::vector<std::string>;
// What a trial does in a process that has run `before`. Every case has the trials a, b and c.
using Script = std::function<Act(const std::string& name, const Names& before)>;

bool Has(const auto& list, const std::string& name) { return std::ranges::count(list, name) > 0; }

class ScriptedExecutor final : public Executor {
 public:
  ScriptedExecutor(const Script& script, Names& all) : script_(script), all_(all) {}

  void Send(const v1::ExecutorRequest& request) override {
    if (!request.has_configure()) requests_.push_back(request);
  }

  absl::StatusOr<Answer> Receive(absl::Duration) override {
    const RunCase run = requests_.at(0).run_case();
    requests_.pop_front();
    Answer answer;
    if (run.id().empty()) return answer;
    v1::CaseResult& result = *answer.reply.mutable_finished()->mutable_result();
    result.set_id(run.id());
    result.set_status(v1::STATUS_PASS);
    for (const std::string trial : {"a", "b", "c"}) {
      if (Has(run.skip_trials(), trial)) continue;
      if (!run.only_trials().empty() && !Has(run.only_trials(), trial)) continue;
      const std::string name = run.id() + "#" + trial;
      const Act act = script_(name, ran_);
      if (act == kCrashesOnCpu || (act == kCrashes && !run.reference_only())) {
        return Answer{.demise = Demise{.cause = "died", .trial = trial}};
      }
      if (run.list_trials()) answer.reply.mutable_finished()->add_trials(trial);
      if (run.reference_only()) continue;
      ran_.push_back(name);
      all_.push_back(name);
      result.set_trials(result.trials() + 1);
      if (act != kIsWrong) continue;
      result.set_status(v1::STATUS_FAIL);
      result.add_failures()->set_trial(trial);
    }
    return answer;
  }

  bool is_printing() const override { return false; }

 private:
  const Script& script_;
  Names& all_;
  std::deque<v1::ExecutorRequest> requests_{1};  // The first stands for its hello.
  Names ran_;
};

class TriageTest : public ::testing::Test {
 protected:
  // The suspect is the case "v".
  v1::CaseResult Triage(const std::string& trial, const Script& script) {
    v1::TriageRequest request;
    request.set_repeats(3);
    v1::TriageRequest::Suspect& suspect = *request.add_suspects();
    suspect.set_case_id("v");
    suspect.set_trial(trial);
    for (const std::string& id : earlier_) {
      suspect.add_earlier(request.earlier_cases_size());
      request.add_earlier_cases(id);
    }
    v1::Task::Shard shard;
    shard.add_cases()->set_id("v");
    ExecutorPool pool({.spawn = [&] { return std::make_unique<ScriptedExecutor>(script, all_); }});
    pool.BeginRun(settings_, /*known_healthy=*/true);
    v1::CaseResult result;
    const absl::Status status =
        TriageShard(pool, request, shard,
                    {.on_start = [](const std::string&) {},
                     .on_result = [&](v1::CaseResult done) { result = std::move(done); }});
    EXPECT_TRUE(status.ok()) << status;
    return result;
  }

  // v#b does `act` once all of `needs` have run.
  static Script After(const Names& needs, Act act) {
    return [=](const std::string& name, const Names& before) {
      const auto has_run = [&](const std::string& need) { return Has(before, need); };
      return name == "v#b" && std::ranges::all_of(needs, has_run) ? act : kPasses;
    };
  }

  static std::string Blamed(const v1::CaseResult& result) {
    EXPECT_EQ(result.triage().kind(), TriageFinding::KIND_ORDER_DEPENDENT);
    EXPECT_FALSE(result.failures().empty());
    return result.triage().blamed_case() + "#" + result.triage().blamed_trial();
  }

  Names earlier_ = {"e0", "e1", "e2", "e3", "e4"};
  v1::RunSettings settings_;
  Names all_;
};

TEST_F(TriageTest, WhatFailsEachTimeIsSteady) {
  for (const Act act : {kIsWrong, kCrashes}) {
    for (const char* trial : {"b", ""}) {
      const v1::CaseResult result = Triage(trial, After({}, act));
      EXPECT_EQ(result.status(), act == kIsWrong ? v1::STATUS_FAIL : v1::STATUS_ERROR);
      EXPECT_EQ(result.triage().kind(), TriageFinding::KIND_STEADY);
      EXPECT_EQ(result.triage().failed_attempts(), 3);
    }
  }
}

TEST_F(TriageTest, EveryEarlierTrialCanBeFound) {
  for (const Act act : {kIsWrong, kCrashes}) {
    for (const char* culprit : {"e0#a", "e1#c", "e2#b", "e3#a", "e4#c", "v#a"}) {
      for (const char* trial : {"b", ""}) {
        EXPECT_EQ(Blamed(Triage(trial, After({culprit}, act))), culprit);
      }
    }
  }
}

TEST_F(TriageTest, DamageThatTakesSeveralTrialsNamesNone) {
  EXPECT_EQ(Blamed(Triage("b", After({"e1#a", "e1#c"}, kIsWrong))), "e1#");
  const v1::CaseResult result = Triage("b", After({"e1#a", "e3#a"}, kIsWrong));
  EXPECT_EQ(Blamed(result), "e1#");
  EXPECT_THAT(result.triage().detail(), HasSubstr("together"));
}

TEST_F(TriageTest, AnEarlierCasesOwnDeathIsNotTheSuspects) {
  const auto with_death = [](const Script& script) {
    return [=](const std::string& name, const Names& before) {
      return name == "e1#b" ? kCrashes : script(name, before);
    };
  };
  EXPECT_EQ(Triage("b", with_death(After({}, kPasses))).status(), v1::STATUS_PASS);
  EXPECT_EQ(Blamed(Triage("b", with_death(After({"e3#a"}, kIsWrong)))), "e3#a");
}

TEST_F(TriageTest, AFailureByChanceIsKeptAndBlamesNobody) {
  // Alone it runs three times, then comes a listing, and then the replays.
  for (const int unlucky : {1, 2, 3, 5, 6}) {
    SCOPED_TRACE(unlucky);
    int runs = 0;
    const v1::CaseResult result = Triage("b", [&](const std::string& name, const Names&) {
      return name == "v#b" && ++runs == unlucky ? kIsWrong : kPasses;
    });
    EXPECT_EQ(result.status(), v1::STATUS_FAIL);
    EXPECT_EQ(result.triage().kind(), TriageFinding::KIND_FLAKY);
    EXPECT_EQ(result.triage().failed_attempts(), unlucky <= 3 ? 1 : 0);
    EXPECT_EQ(result.triage().blamed_case(), "");
  }
}

TEST_F(TriageTest, TheBackendIsNotChargedWithADeathOnCpu) {
  EXPECT_EQ(Triage("b", After({}, kCrashesOnCpu)).skip_reason(), "framework_bug");
  const v1::CaseResult result = Triage("", [](const std::string& name, const Names&) {
    if (name == "v#a") return kCrashesOnCpu;
    return name == "v#c" ? kIsWrong : kPasses;
  });
  EXPECT_EQ(result.triage().kind(), TriageFinding::KIND_STEADY);
  EXPECT_EQ(result.failures(0).trial(), "c");
}

TEST_F(TriageTest, UsersCodeIsReplayedOnlyInARunThatMayHaveIt) {
  earlier_ = {"custom/mine/test_it/any", "dtypes/nf4/decoder/any#b", "e0"};
  Triage("b", After({}, kPasses));
  EXPECT_THAT(all_, Contains("e0#a"));
  EXPECT_THAT(all_, Not(Contains(HasSubstr("/any"))));
  settings_.mutable_custom_code();
  EXPECT_EQ(Blamed(Triage("b", After({earlier_[1]}, kIsWrong))), earlier_[1]);
}

}  // namespace
}  // namespace torchcts
