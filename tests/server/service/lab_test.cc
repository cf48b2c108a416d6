// Queues, limits, watchers, wheels and manifests.
#include "proto/shared/digest.h"
#include "tests/server/service/harness.h"

namespace torchcts {
namespace {

using ::testing::ElementsAre;

TEST_F(ServiceTest, ARequestIdThatComesWithAnotherSpecIsRefused) {
  Must(Submit());
  spec_.mutable_selection()->set_keyword("other");
  EXPECT_THAT(Submit(), FailsWith(StatusCode::kAlreadyExists, run_id_));
}

TEST_F(ServiceTest, AFullQueueRefusesNewRunsAndHistoryIsPaged) {
  std::vector<std::string> newest_first;
  for (const char* id : {"a", "b", "c"}) {
    Must(Submit(id));
    newest_first.insert(newest_first.begin(), run_id_);
  }
  EXPECT_THAT(Submit("d"), FailsWith(StatusCode::kResourceExhausted, "--max-queued-runs"));
  Must(Submit("c"));
  Must(Cancel());

  v1::ListRunsRequest request;
  request.set_page_size(2);
  std::vector<std::string> listed;
  do {
    const auto page = Must(Call<v1::ListRunsResponse>(request));
    for (const v1::RunInfo& run : page.runs()) listed.push_back(run.id());
    request.set_page_token(page.next_page_token());
  } while (!request.page_token().empty());
  EXPECT_EQ(listed, newest_first);
  request.set_unfinished(true);
  const auto queue = Must(Call<v1::ListRunsResponse>(request));
  EXPECT_EQ(queue.runs(0).id(), newest_first[1]);
  EXPECT_THAT(queue.runs(0).waiting_for(), HasSubstr("none is connected"));
  request.set_page_token("x");
  EXPECT_EQ(Call<v1::ListRunsResponse>(request).status().code(), StatusCode::kInvalidArgument);
}

TEST_F(ServiceTest, ABriefWatcherGetsTheFailuresAndNoPlan) {
  Must(Submit());
  std::vector<Event> live;
  std::thread watcher([&] { live = Watch(0, /*brief=*/true); });
  Must(Report(*NextShard(), {Result(CaseId(0)), Result(CaseId(1), v1::STATUS_FAIL)}));
  Work();
  watcher.join();
  for (const std::vector<Event>& events : {live, Watch(0, /*brief=*/true)}) {
    std::vector<Event::EventCase> kinds;
    kinds.reserve(events.size());
    for (const Event& event : events) kinds.push_back(event.event_case());
    ASSERT_THAT(kinds, ElementsAre(Event::kDevice, Event::kProbes, Event::kPlanSummary,
                                   Event::kResults, Event::kEnd));
    ASSERT_EQ(events[3].results().results_size(), 1);
    EXPECT_EQ(events[3].results().results(0).id(), CaseId(1));
  }
}

TEST_F(ServiceTest, AWatcherThatStopsReadingHoldsUpNobodyAndMissesNothing) {
  cases_ = 50'000;  // Far more than gRPC buffers.
  Must(Submit());
  v1::WatchRunRequest request;
  request.set_run_id(run_id_);
  Connection slow({address_});
  Event event;
  int results = 0;
  Must(slow.Download(request, event, [&] {
    if (results == 0) Work();
    results += event.results().results_size();
    return absl::OkStatus();
  }));
  EXPECT_EQ(results, cases_);
}

TEST_F(ServiceTest, AQuarantineOutlastsWorkerAndCoordinatorUntilItIsResumed) {
  Must(Submit());
  ASSERT_TRUE(NextShard());
  v1::LeaseTaskRequest wedged;
  wedged.set_wedged("no answer");
  EXPECT_TRUE(Must(Lease(wedged)).quarantined());
  Restart();
  worker_.set_id("again");
  EXPECT_FALSE(Must(Lease()).has_task());
  Must(coordinator_->HoldWorkers({}, "rig/1", v1::WorkerInfo::STATE_DRAINED, ""));
  EXPECT_THAT(Info().waiting_for(), HasSubstr("rig/1 is quarantined: no answer"));
  Must(coordinator_->HoldWorkers({}, "rig/1", {}, ""));
  Work();
  EXPECT_EQ(Info().passed(), cases_);
}

TEST_F(ServiceTest, OneWorkersProblemEndsARunOnlyIfNoOtherFits) {
  for (const bool alone : {false, true}) {
    Must(Submit(absl::StrCat(alone)));
    v1::FinishTaskRequest finish;
    finish.set_lease_id(NextShard()->lease_id());
    finish.set_problem("its disk is full");
    *finish.mutable_worker() = worker_;
    worker_.set_id("other");
    if (!alone) Must(Report({}, {}));
    Must(Call<v1::FinishTaskResponse>(finish));
    Work();
    EXPECT_EQ(End().outcome(), alone ? RunEnd::OUTCOME_INTERNAL_ERROR : RunEnd::OUTCOME_COMPLETED);
    Pass(1);
  }
}

TEST_F(ServiceTest, ARunWhoseChoresKeepLosingWorkersEnds) {
  Must(Submit());
  for (int i = 0; i < SchedulerOptions().max_worker_losses; ++i) {
    worker_.set_id(absl::StrCat(i));
    ASSERT_TRUE(Must(Lease()).has_task());
    Pass(1);
  }
  EXPECT_THAT(End().message(), HasSubstr("5 workers were lost"));
}

TEST_F(ServiceTest, AWorkerCannotSpeakUnderAnotherName) {
  Must(Lease());
  worker_.set_name("rig/2");
  EXPECT_EQ(Lease().status().code(), StatusCode::kPermissionDenied);
}

TEST_F(ServiceTest, TheNextRunIsPlannedOnWhatCasesTook) {
  cases_ = 1;
  Must(Submit());
  v1::CaseResult slow = Result(CaseId(0));
  slow.set_duration_ms(700);
  Must(Report(*NextShard(), {slow}));
  Must(Submit("second"));
  Work();
  EXPECT_EQ(Watch().at(2).plan().cases(0).info().cost(), 7000);
}

TEST_F(ServiceTest, AWheelIsKeptOnlyWholeAndGoesOnlyToItsRunsWorker) {
  const std::string bytes(2'500'000, 'w');
  const auto upload = [&](size_t size, size_t sent) {
    v1::UploadWheelRequest request;
    request.set_sha256(Sha256(bytes));
    request.set_size(static_cast<int64_t>(size));
    request.set_data(bytes.substr(0, sent));
    v1::UploadWheelResponse response;
    bool first = true;
    return connection_->Upload(request, [&] { return std::exchange(first, false); }, response);
  };
  spec_.mutable_backend_wheel()->set_file_name("../x-1-py3-none-any.whl");
  spec_.mutable_backend_wheel()->set_sha256(Sha256(bytes));
  EXPECT_THAT(Submit(), FailsWith(StatusCode::kInvalidArgument, "no wheel's name"));
  spec_.mutable_backend_wheel()->set_file_name("x-1-py3-none-any.whl");
  EXPECT_THAT(Submit(), FailsWith(StatusCode::kInvalidArgument, "backend_import"));
  spec_.mutable_manifest_json()->insert(1, R"("backend_import": "x", )");
  EXPECT_THAT(upload(4 << 20, 1), FailsWith(StatusCode::kInvalidArgument, "--max-wheel-mb"));
  EXPECT_THAT(upload(bytes.size(), 9), FailsWith(StatusCode::kInvalidArgument, "digest"));
  EXPECT_THAT(upload(9, 9), FailsWith(StatusCode::kInvalidArgument, "digest"));
  EXPECT_EQ(Submit().code(), StatusCode::kNotFound);
  Must(upload(bytes.size(), bytes.size()));
  Must(Submit());

  EXPECT_FALSE(Must(Lease()).has_task());
  worker_.set_id("trusting");
  worker_.set_allows_job_code(true);
  const v1::Task task = Must(Lease()).task();
  EXPECT_TRUE(task.has_set_up());
  v1::DownloadWheelRequest request;
  *request.mutable_worker() = worker_;
  request.set_lease_id(task.lease_id());
  v1::DownloadWheelResponse part;
  std::string received;
  const auto download = [&] {
    return connection_->Download(request, part, [&] {
      received += part.data();
      return absl::OkStatus();
    });
  };
  Must(download());
  request.mutable_worker()->set_id("w");
  EXPECT_EQ(download().code(), StatusCode::kAborted);
  EXPECT_TRUE(received == bytes);
}

TEST_F(ServiceTest, AManifestHasVersionsAndOnlyItsOwnerAddsOne) {
  const auto put = [&](const std::string& json) {
    v1::PutManifestRequest request;
    request.set_name("gate");
    request.set_manifest_json(json);
    return Call<v1::PutManifestResponse>(request);
  };
  const std::string other = absl::StrCat(kManifest, " ");
  Use(MakeToken("ann", v1::ROLE_SUBMITTER));
  EXPECT_EQ(put("{").status().code(), StatusCode::kInvalidArgument);
  for (const auto& [json, version] :
       {std::pair<std::string, int>(kManifest, 1), {kManifest, 1}, {other, 2}, {kManifest, 3}}) {
    EXPECT_EQ(Must(put(json)).manifest().version(), version);
  }
  EXPECT_EQ(Must(store_->GetManifest("gate", 2)).manifest_json(), other);
  EXPECT_EQ(Must(store_->ListManifests("gate")).size(), 3);
  EXPECT_EQ(Must(store_->ListManifests("")).at(0).version(), 3);
  Use(MakeToken("bob", v1::ROLE_SUBMITTER));
  EXPECT_THAT(put(other).status(), FailsWith(StatusCode::kPermissionDenied, "ann"));
}

}  // namespace
}  // namespace torchcts
