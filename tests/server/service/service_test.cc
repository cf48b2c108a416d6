// The coordinator behind real gRPC and real SQLite, on a virtual clock. The tests play the worker.
#include <grpcpp/client_context.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <atomic>
#include <csignal>

#include "proto/rpc/channel.h"
#include "proto/shared/files.h"
#include "proto/shared/version.h"
#include "server/service/rpc_server.h"
#include "tests/proto/support.h"
#include "torchcts/v1/run_service.grpc.pb.h"
#include "torchcts/v1/worker_service.grpc.pb.h"

namespace torchcts {
namespace {

using absl::StatusCode;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using v1::RunEnd;
using v1::RunSpec;
using Event = v1::WatchRunResponse;
using Runs = v1::RunService::Stub;
using Workers = v1::WorkerService::Stub;

constexpr char kManifest[] = R"({"manifest_version": 1, "device_name": "cpu",
    "capabilities": {"inference": true}, "supported_dtypes": {"torch.float32": true}})";
constexpr char kContract[] = R"({"format_version": 1, "pytorch_version": "2.12.1", "dtypes": [],
    "keys": {}, "operators": {}, "overloads": {}})";

template <typename Stub, typename Request, typename Response>
absl::StatusOr<Response> Call(Stub& stub,
                              grpc::Status (Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Response*),
                              const Request& request) {
  grpc::ClientContext context;
  Response response;
  absl::Status status = FromGrpc((stub.*method)(&context, request, &response));
  if (!status.ok()) return status;
  return response;
}

std::string CaseId(int number) { return absl::StrCat("opinfo/op", number, "/forward/float32"); }

v1::CaseResult Result(const std::string& id, v1::Status status = v1::STATUS_PASS) {
  v1::CaseResult result;
  result.set_id(id);
  result.set_status(status);
  result.set_trials(status == v1::STATUS_SKIP ? 0 : 1);
  return result;
}

class ServiceTest : public ::testing::Test {
 protected:
  ServiceTest() {
    Must(WriteFile(folder_ / "2.12.1.json", kContract));
    spec_.set_manifest_json(kManifest);
    worker_.set_protocol(kProtocol);
    worker_.set_id("w");
    worker_.set_name("rig/1");
    worker_.mutable_device()->set_device_name("cpu");
    worker_.mutable_device()->set_pytorch_version("2.12.1+cpu");
    Restart();
  }

  void Restart() {
    runs_.reset();
    workers_.reset();
    server_.reset();
    coordinator_.reset();
    store_.reset();
    store_ = Must(Store::Open(folder_ / "store.sqlite", Store::Durability::kPowerLoss));
    coordinator_ = Must(Coordinator::Start(
        {.built_in_contracts = folder_.path(),
         .collected_contracts = folder_ / "collected",
         .scheduler = {.lease_timeout = absl::Milliseconds(40), .first_lease_id = ++starts_ * 1000},
         .worker_wait = absl::Seconds(30),
         .clock = [this] { return absl::FromUnixSeconds(seconds_); }},
        *store_));
    server_ = Must(RpcServer::Start(address_, *coordinator_));
    runs_ = v1::RunService::NewStub(MakeChannel(address_));
    workers_ = v1::WorkerService::NewStub(MakeChannel(address_));
  }

  void Pass(int seconds) {
    seconds_ += seconds;
    coordinator_->Tick();
  }

  absl::Status Submit(const std::string& request_id = "first", int protocol = kProtocol) {
    v1::SubmitRunRequest request;
    request.set_protocol(protocol);
    request.set_request_id(request_id);
    *request.mutable_spec() = spec_;
    const auto response = Call(*runs_, &Runs::SubmitRun, request);
    if (response.ok()) run_id_ = response->run_id();
    return response.status();
  }

  absl::Status Cancel() {
    v1::CancelRunRequest request;
    request.set_run_id(run_id_);
    return Call(*runs_, &Runs::CancelRun, request).status();
  }

  // The lasting events, to the end of the run.
  std::vector<Event> Watch(int64_t after = 0) {
    v1::WatchRunRequest request;
    request.set_run_id(run_id_);
    request.set_after_sequence(after);
    grpc::ClientContext context;
    const auto stream = runs_->WatchRun(&context, request);
    std::vector<Event> events;
    for (Event event; stream->Read(&event);) {
      if (event.sequence() != 0) events.push_back(event);
    }
    Must(FromGrpc(stream->Finish()));
    return events;
  }

  RunEnd End() { return Watch().back().end(); }

  std::vector<v1::CaseResult> Results() {
    std::vector<v1::CaseResult> results;
    for (const Event& event : Watch()) {
      std::ranges::copy(event.results().results(), std::back_inserter(results));
    }
    return results;
  }

  bool IsOver() { return Must(store_->UnfinishedRuns()).empty(); }

  absl::Status Upload(const std::string& dtype, int parts_left_out = 0) {
    constexpr int kPartCases = 5000;
    grpc::ClientContext context;
    v1::UploadCatalogResponse response;
    const auto writer = workers_->UploadCatalog(&context, &response);
    const int parts = (cases_ + kPartCases - 1) / kPartCases;
    for (int first = 0; first < cases_; first += kPartCases) {
      v1::CatalogPart part;
      for (int i = first; dtype == "float32" && i < std::min(cases_, first + kPartCases); ++i) {
        v1::CaseInfo& info = *part.add_cases();
        info.set_id(CaseId(i));
        info.set_suite("opinfo");
        info.set_op(absl::StrCat("op", i));
        info.set_check("forward");
        info.set_dtype(dtype);
        info.set_level(1);
        info.add_overloads(std::string(50, 'o'));
        info.set_defines_contract(spec_.mode() == RunSpec::MODE_COLLECT_CONTRACT);
        if (info.defines_contract()) info.set_contract_key(info.op());
      }
      v1::UploadCatalogRequest request;
      request.mutable_catalog()->set_digest(dtype);
      request.mutable_catalog()->add_parts(part.SerializeAsString());
      request.set_part_count(parts + parts_left_out);
      writer->Write(request);
    }
    writer->WritesDone();
    ++uploads_;
    return FromGrpc(writer->Finish());
  }

  // Does chores until it is given a shard. nullopt once the run is over.
  std::optional<v1::Task> NextShard() {
    v1::LeaseTaskRequest request;
    *request.mutable_worker() = worker_;
    while (!IsOver()) {
      v1::Task task = Must(Call(*workers_, &Workers::LeaseTask, request)).task();
      if (task.has_shard()) return task;
      if (!task.has_probe() && !task.has_prepare()) continue;
      v1::FinishTaskRequest finish;
      *finish.mutable_worker() = worker_;
      finish.set_lease_id(task.lease_id());
      if (task.has_probe()) finish.mutable_probed()->add_probes()->set_ok(false);
      if (task.has_prepare()) finish.mutable_prepared()->set_catalog_digest(task.prepare().dtype());
      forced_ += task.prepare().force();
      if (Must(Call(*workers_, &Workers::FinishTask, finish)).catalog_wanted()) {
        Must(Upload(task.prepare().dtype()));
        Must(Call(*workers_, &Workers::FinishTask, finish));
      }
    }
    return std::nullopt;
  }

  absl::StatusOr<v1::ReportProgressResponse> Report(const v1::Task& task,
                                                    const std::vector<v1::CaseResult>& results) {
    v1::ReportProgressRequest request;
    *request.mutable_worker() = worker_;
    request.set_run_id(task.run_id());
    request.set_lease_id(task.lease_id());
    request.mutable_results()->Assign(results.begin(), results.end());
    return Call(*workers_, &Workers::ReportProgress, request);
  }

  void Work(v1::Status status = v1::STATUS_PASS) {
    while (const std::optional<v1::Task> task = NextShard()) {
      std::vector<v1::CaseResult> results;
      for (const auto& entry : task->shard().cases()) results.push_back(Result(entry.id(), status));
      Must(Report(*task, results));
    }
  }

  TempFolder folder_;
  // With characters that mean something in a URI.
  const Address address_ = {folder_ / "a b%41?#c"};
  std::atomic<int64_t> seconds_ = 0;
  uint64_t starts_ = 0;
  std::unique_ptr<Store> store_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<RpcServer> server_;
  std::unique_ptr<Runs> runs_;
  std::unique_ptr<Workers> workers_;

  RunSpec spec_;
  v1::Worker worker_;
  std::string run_id_;
  int cases_ = 20;
  int uploads_ = 0;
  int forced_ = 0;
};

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

TEST_F(ServiceTest, TheFirstCommitWinsAndStrangersAreIgnored) {
  Must(Submit());
  const v1::Task task = *NextShard();
  Must(Report(task, {Result(CaseId(0), v1::STATUS_FAIL), Result(CaseId(0)), Result("unplanned")}));
  Must(Report(task, {Result(CaseId(0))}));
  const v1::Worker own = worker_;
  worker_.set_id("other");
  worker_.mutable_device()->set_executor_build("another");
  Must(Report(task, {Result(CaseId(1), v1::STATUS_ERROR)}));
  worker_ = own;
  Work();
  ASSERT_EQ(Results().size(), cases_);
  EXPECT_EQ(Results()[0].status(), v1::STATUS_FAIL);
  EXPECT_EQ(Results()[1].status(), v1::STATUS_PASS);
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
  EXPECT_TRUE(Must(Report(task, {Result(CaseId(0)), Result(CaseId(1))})).revoked());
  EXPECT_EQ(NextShard()->shard().cases(0).id(), CaseId(2));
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

TEST_F(ServiceTest, AnUnwatchedRunIsCancelled) {
  Must(Submit());
  Pass(61);
  EXPECT_EQ(End().outcome(), RunEnd::OUTCOME_CANCELLED);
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
  v1::LeaseTaskRequest request;
  *request.mutable_worker() = worker_;
  const auto lease = Call(*workers_, &Workers::LeaseTask, request);
  setrlimit(RLIMIT_FSIZE, &usual);

  EXPECT_THAT(first, FailsWith(StatusCode::kUnavailable, "cannot write"));
  EXPECT_THAT(again, FailsWith(StatusCode::kUnavailable, "cannot write"));
  EXPECT_FALSE(Must(lease).has_task());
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
  EXPECT_FALSE(Must(store_->HasCatalog("float32")));
}

TEST_F(ServiceTest, APlanAboveTheMessageLimitIsStreamed) {
  cases_ = 50'000;
  Must(Submit());
  Work();
  EXPECT_EQ(Results().size(), cases_);
}

TEST_F(ServiceTest, ASecondServerDoesNotTakeTheSocket) {
  EXPECT_THAT(RpcServer::Start(address_, *coordinator_).status(),
              FailsWith(StatusCode::kAlreadyExists, "listening"));
  Must(Submit());
}

}  // namespace
}  // namespace torchcts
