// The life of a run.
#include <sys/resource.h>

#include <csignal>

#include "tests/server/service/harness.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;

TEST_F(ServiceTest, EventsComeInOrderAndAFailedProbeChangesNothing) {
  cases_ = 1;
  Must(Submit());
  std::vector<Event> live;
  std::thread watcher([&] { live = Watch(); });
  Work();
  watcher.join();
  std::vector<Event::EventCase> kinds;
  for (const Event& event : live) {
    kinds.push_back(event.event_case());
    EXPECT_EQ(event.sequence(), kinds.size());
  }
  EXPECT_THAT(kinds, ElementsAre(Event::kDevice, Event::kProbes, Event::kPlan, Event::kPlanSummary,
                                 Event::kResults, Event::kEnd));
  EXPECT_EQ(End().exit_code(), 0);
  EXPECT_EQ(Watch(4).size(), 2);
  EXPECT_EQ(Watch(6).size(), 0);
}

TEST_F(ServiceTest, OnlyARunThatPassedSomethingAndFailedNothingExitsWithZero) {
  const std::pair<v1::Status, int> expected[] = {{v1::STATUS_PASS, 0},
                                                 {v1::STATUS_FAIL, 1},
                                                 {v1::STATUS_ERROR, 1},
                                                 {v1::STATUS_UNSPECIFIED, 1},
                                                 {v1::STATUS_SKIP, 5}};
  for (const auto& [status, exit_code] : expected) {
    Must(Submit(v1::Status_Name(status)));
    Work(status);
    EXPECT_EQ(End().outcome(), RunEnd::OUTCOME_COMPLETED);
    EXPECT_EQ(End().exit_code(), exit_code) << v1::Status_Name(status);
  }
  EXPECT_EQ(uploads_, 1) << "a catalog is sent once";
}

TEST_F(ServiceTest, APassThatComparedNothingIsAnError) {
  cases_ = 1;
  Must(Submit());
  v1::CaseResult empty = Result(CaseId(0));
  empty.set_trials(0);
  Must(Report(*NextShard(), {empty}));
  EXPECT_EQ(Results().at(0).status(), v1::STATUS_ERROR);
}

TEST_F(ServiceTest, TheFirstCommitWinsAndAWorkerReportsOnlyOnItsOwnLease) {
  Must(Submit());
  const v1::Task task = *NextShard();
  Must(Report(task, {Result(CaseId(0), v1::STATUS_FAIL), Result(CaseId(0)), Result("unplanned")}));
  Must(Report(task, {Result(CaseId(0)), Result(CaseId(cases_ - 1), v1::STATUS_ERROR)}));
  const v1::Worker own = worker_;
  worker_.set_id("other");
  EXPECT_TRUE(Must(Report(task, {Result(CaseId(1), v1::STATUS_ERROR)})).revoked());
  worker_ = own;
  Work();
  ASSERT_EQ(Results().size(), cases_);
  EXPECT_EQ(Results()[0].status(), v1::STATUS_FAIL);
  EXPECT_EQ(Results()[0].attempt(), task.lease_id());
  EXPECT_EQ(Info().failed(), 1);
}

TEST_F(ServiceTest, StopsAtExactlyMaxFailures) {
  spec_.set_max_failures(2);
  Must(Submit());
  Work(v1::STATUS_FAIL);
  EXPECT_EQ(Results().size(), 2);
  EXPECT_EQ(End().outcome(), RunEnd::OUTCOME_STOPPED_EARLY);
  EXPECT_EQ(End().exit_code(), 1);
}

TEST_F(ServiceTest, CancellingKeepsResultsAndRevokesLeases) {
  Must(Submit());
  const v1::Task task = *NextShard();
  EXPECT_FALSE(Must(Report(task, {Result(CaseId(0))})).revoked());
  Must(Cancel());
  Must(Cancel());
  EXPECT_TRUE(Must(Report(task, {Result(CaseId(1))})).revoked());
  EXPECT_EQ(Results().size(), 1);
  EXPECT_EQ(End().exit_code(), 2);
  run_id_ = "unknown";
  EXPECT_THAT(Cancel(), FailsWith(StatusCode::kNotFound, "unknown"));
}

TEST_F(ServiceTest, ARunGoesOnAfterARestart) {
  Must(Submit());
  const std::string first_id = run_id_;
  const v1::Task task = *NextShard();
  Must(Report(task, {Result(CaseId(0), v1::STATUS_FAIL)}));
  Restart();
  Must(Submit());
  EXPECT_EQ(run_id_, first_id);
  const v1::Worker own = worker_;
  worker_.set_id("other");
  const std::string taken = NextShard()->shard().cases(0).id();
  for (const auto& held : task.shard().cases()) {
    EXPECT_NE(held.id(), taken) << "the shard waits for its worker";
  }
  worker_ = own;
  EXPECT_FALSE(Must(Report(task, {Result(CaseId(0)), Result(CaseId(1))})).revoked());
  EXPECT_EQ(NextShard()->shard().cases(0).id(), CaseId(2));
  Pass(1);
  Work();
  EXPECT_EQ(Results().size(), cases_);
  EXPECT_EQ(End().exit_code(), 1);
}

TEST_F(ServiceTest, ARunThatWasNotYetPlannedGoesOnAfterARestart) {
  Must(Submit());
  Restart();
  Work();
  EXPECT_EQ(Results().size(), cases_);
}

TEST_F(ServiceTest, ACaseThatLosesFiveWorkersAloneIsAnError) {
  cases_ = 1;
  Must(Submit());
  int losses = 0;
  for (; NextShard(); Pass(1)) worker_.set_id(absl::StrCat("w", ++losses));
  EXPECT_EQ(losses, 5);
  EXPECT_EQ(Results().at(0).failures(0).symptom(), "worker_lost");
  EXPECT_EQ(End().exit_code(), 1);
}

TEST_F(ServiceTest, ARunThatNoWorkerFitsSaysWhyAndTimesOut) {
  spec_.set_device("cuda");
  Must(Submit());
  for (int seconds : {0, 30}) {
    seconds_ += seconds;
    Must(Report({}, {}));
    Pass(0);
  }
  EXPECT_EQ(End().outcome(), RunEnd::OUTCOME_DEVICE_UNUSABLE);
  EXPECT_THAT(End().message(), HasSubstr("device cuda; worker rig/1 has device cpu"));
}

TEST_F(ServiceTest, AnUnwatchedRunIsCancelledUnlessItIsDetached) {
  Must(Submit());
  Pass(61);
  EXPECT_EQ(End().outcome(), RunEnd::OUTCOME_CANCELLED);
  detached_ = true;
  Must(Submit("second"));
  Restart();
  Pass(61);
  EXPECT_EQ(Info().state(), v1::RunInfo::STATE_QUEUED);
}

TEST_F(ServiceTest, AFullDiskAcknowledgesNothingAndLosesNothing) {
  Must(Submit());
  const v1::Task task = *NextShard();
  signal(SIGXFSZ, SIG_IGN);
  rlimit usual = {};
  getrlimit(RLIMIT_FSIZE, &usual);
  const rlimit full = {.rlim_cur = 1, .rlim_max = usual.rlim_max};
  setrlimit(RLIMIT_FSIZE, &full);
  const absl::Status first = Report(task, {Result(CaseId(0), v1::STATUS_FAIL)}).status();
  const absl::Status again = Report(task, {Result(CaseId(0), v1::STATUS_FAIL)}).status();
  const auto lease = Lease();
  const v1::RunInfo info = Info();
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(first, FailsWith(StatusCode::kUnavailable, "cannot write"));
  EXPECT_THAT(again, FailsWith(StatusCode::kUnavailable, "cannot write"));
  EXPECT_FALSE(Must(lease).has_task());
  EXPECT_THAT(info.waiting_for(), HasSubstr("store"));
  Pass(0);
  Work();
  EXPECT_EQ(Results().size(), cases_);
  EXPECT_EQ(End().exit_code(), 1);
}

TEST_F(ServiceTest, ModesThatRunNoCaseHaveNoProbesAndNoResults) {
  for (RunSpec::Mode mode :
       {RunSpec::MODE_COLLECT, RunSpec::MODE_SHOW_SKIPS, RunSpec::MODE_SYNC_SAMPLES}) {
    spec_.set_mode(mode);
    Must(Submit(RunSpec::Mode_Name(mode)));
    EXPECT_FALSE(NextShard());
    for (const Event& event : Watch()) EXPECT_FALSE(event.has_probes());
    EXPECT_EQ(End().exit_code(), 0);
    EXPECT_EQ(forced_ > 0, mode == RunSpec::MODE_SYNC_SAMPLES);
  }
}

TEST_F(ServiceTest, AnUnknownPyTorchFailsClosedUntilItsContractIsCollected) {
  worker_.mutable_device()->set_pytorch_version("9.0.0");
  spec_.set_mode(RunSpec::MODE_COLLECT_CONTRACT);
  Must(Upload("float32"));
  const std::tuple<RunSpec::Mode, v1::Status, int, const char*> steps[] = {
      {RunSpec::MODE_UNSPECIFIED, v1::STATUS_PASS, 2, "no CPU contract"},
      {RunSpec::MODE_COLLECT_CONTRACT, v1::STATUS_FAIL, 1, "no contract was made"},
      {RunSpec::MODE_COLLECT_CONTRACT, v1::STATUS_PASS, 0, ""},
      {RunSpec::MODE_UNSPECIFIED, v1::STATUS_PASS, 0, ""}};
  for (int step = 0; const auto& [mode, status, exit_code, message] : steps) {
    spec_.set_mode(mode);
    Must(Submit(std::to_string(++step)));
    Work(status);
    EXPECT_EQ(End().exit_code(), exit_code) << step;
    EXPECT_THAT(End().message(), HasSubstr(message));
    EXPECT_EQ(End().contract().empty(), step != 3);
  }
}

TEST_F(ServiceTest, BadRequestsAreNamed) {
  EXPECT_THAT(Submit("a", kProtocol + 1), FailsWith(StatusCode::kFailedPrecondition, "protocol 2"));
  EXPECT_THAT(Submit(""), FailsWith(StatusCode::kInvalidArgument, "request_id"));
  spec_.mutable_selection()->set_keyword("nothing_has_this");
  Must(Submit("b"));
  Work();
  EXPECT_EQ(End().exit_code(), 5);
  spec_.mutable_selection()->add_targets("opinfo/unknown");
  Must(Submit("c"));
  Work();
  EXPECT_EQ(End().exit_code(), 4);
  spec_.set_manifest_json("{");
  EXPECT_EQ(Submit("d").code(), StatusCode::kInvalidArgument);
}

TEST_F(ServiceTest, ACatalogThatWasCutShortIsNotKept) {
  EXPECT_THAT(Upload("float32", /*parts_left_out=*/1), FailsWith(StatusCode::kUnavailable, "cut"));
  EXPECT_FALSE(Must(store_->UseFile(FileKind::kCatalog, Catalog("float32").digest())));
}

TEST_F(ServiceTest, ACatalogCannotPassForAnother) {
  v1::PackedCatalog forged = Catalog("float16");
  forged.set_digest(Catalog("float32").digest());
  EXPECT_THAT(coordinator_->UploadCatalog(forged),
              FailsWith(StatusCode::kInvalidArgument, "digest"));
}

TEST_F(ServiceTest, APlanAboveTheMessageLimitIsStreamed) {
  cases_ = 50'000;
  Must(Submit());
  Work();
  EXPECT_EQ(Results().size(), cases_);
}

TEST_F(ServiceTest, ASecondServerDoesNotTakeTheSocket) {
  EXPECT_THAT(RpcServer::Start({address_}, served()).status(),
              FailsWith(StatusCode::kAlreadyExists, "listening"));
  Must(Submit());
}

}  // namespace
}  // namespace torchcts
