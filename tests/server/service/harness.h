// The coordinator behind real gRPC and real SQLite, on a virtual clock. The tests play the worker.
#pragma once

#include <gtest/gtest.h>

#include <atomic>

#include "proto/rpc/connection.h"
#include "proto/shared/digest.h"
#include "proto/shared/files.h"
#include "proto/shared/version.h"
#include "server/service/rpc_server.h"
#include "tests/proto/support.h"

namespace torchcts {

using absl::StatusCode;
using ::testing::HasSubstr;
using v1::RunEnd;
using v1::RunSpec;
using Event = v1::WatchRunResponse;

inline constexpr char kManifest[] = R"({"manifest_version": 1, "device_name": "cpu",
    "capabilities": {"inference": true}, "supported_dtypes": {"torch.float32": true}})";
inline constexpr char kContract[] =
    R"({"format_version": 1, "pytorch_version": "2.12.1", "dtypes": [],
    "keys": {}, "operators": {}, "overloads": {}, "witnesses": {}})";

inline std::string CaseId(int number) {
  return absl::StrCat("opinfo/op", number, "/forward/float32");
}

inline v1::CaseResult Result(const std::string& id, v1::Status status = v1::STATUS_PASS) {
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
    connection_.reset();
    server_.reset();
    coordinator_.reset();
    access_.reset();
    store_.reset();
    store_ = Must(Store::Open(folder_ / "store.sqlite", Store::Durability::kPowerLoss));
    coordinator_ = Must(Coordinator::Start(
        {.built_in_contracts = folder_.path(),
         .collected_contracts = folder_ / "collected",
         .measured_costs = folder_ / "costs",
         .scheduler = {.lease_timeout = absl::Milliseconds(40), .first_lease_id = ++starts_ * 1000},
         .worker_wait = absl::Seconds(30),
         .max_queued_runs = 3,
         .clock = [this] { return absl::FromUnixSeconds(seconds_); }},
        *store_));
    access_ = Must(Access::Load(*store_));
    server_ = Must(RpcServer::Start({address_}, served()));
    Use(token_);
  }

  Served served() { return {*coordinator_, *store_, *access_, folder_ / "scratch", 3 << 20}; }

  // For the calls from here on.
  void Use(const std::string& token) {
    token_ = token;
    connection_.emplace(Endpoint{address_, {token}});
  }

  std::string MakeToken(const std::string& name, v1::Role role) {
    return Must(access_->Create(name, role)).secret();
  }

  template <typename Response>
  absl::StatusOr<Response> Call(const google::protobuf::Message& request) {
    Response response;
    absl::Status status = connection_->Call(request, response, absl::Minutes(10));
    if (!status.ok()) return status;
    return response;
  }

  v1::RunInfo Info() {
    v1::GetRunRequest request;
    request.set_run_id(run_id_);
    return Must(Call<v1::GetRunResponse>(request)).run();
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
    request.set_detached(detached_);
    const auto response = Call<v1::SubmitRunResponse>(request);
    if (response.ok()) run_id_ = response->run_id();
    return response.status();
  }

  absl::Status Cancel() {
    v1::CancelRunRequest request;
    request.set_run_id(run_id_);
    return Call<v1::CancelRunResponse>(request).status();
  }

  // The lasting events, to the end of the run.
  std::vector<Event> Watch(int64_t after = 0, bool brief = false) {
    v1::WatchRunRequest request;
    request.set_run_id(run_id_);
    request.set_after_sequence(after);
    request.set_brief(brief);
    std::vector<Event> events;
    Event event;
    Must(connection_->Download(request, event, [&] {
      if (event.sequence() != 0) events.push_back(event);
      return absl::OkStatus();
    }));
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

  v1::PackedCatalog Catalog(const std::string& dtype) {
    constexpr int kPartCases = 5000;
    v1::PackedCatalog catalog;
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
      catalog.add_parts(part.SerializeAsString());
    }
    catalog.set_digest(Sha256OfParts(catalog.parts()));
    return catalog;
  }

  absl::Status Upload(const std::string& dtype, int parts_left_out = 0) {
    const v1::PackedCatalog catalog = Catalog(dtype);
    v1::UploadCatalogRequest request;
    request.set_part_count(catalog.parts_size() + parts_left_out);
    int next = 0;
    const auto fill = [&] {
      if (next == catalog.parts_size()) return false;
      request.clear_catalog();
      request.mutable_catalog()->set_digest(catalog.digest());
      request.mutable_catalog()->add_parts(catalog.parts(next++));
      return true;
    };
    ++uploads_;
    v1::UploadCatalogResponse response;
    return connection_->Upload(request, fill, response);
  }

  absl::StatusOr<v1::LeaseTaskResponse> Lease(v1::LeaseTaskRequest request = {}) {
    *request.mutable_worker() = worker_;
    request.set_epoch(UINT64_MAX);
    return Call<v1::LeaseTaskResponse>(request);
  }

  // Does chores until it is given a shard. nullopt once the run is over.
  std::optional<v1::Task> NextShard() {
    while (!IsOver()) {
      coordinator_->Tick();
      v1::Task task = Must(Lease()).task();
      if (task.has_shard()) return task;
      if (!task.has_probe() && !task.has_prepare()) continue;
      v1::FinishTaskRequest finish;
      *finish.mutable_worker() = worker_;
      finish.set_lease_id(task.lease_id());
      if (task.has_probe()) finish.mutable_probed()->add_probes()->set_ok(false);
      if (task.has_prepare())
        finish.mutable_prepared()->set_catalog_digest(Catalog(task.prepare().dtype()).digest());
      forced_ += task.prepare().force();
      if (Must(Call<v1::FinishTaskResponse>(finish)).catalog_wanted()) {
        Must(Upload(task.prepare().dtype()));
        Must(Call<v1::FinishTaskResponse>(finish));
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
    return Call<v1::ReportProgressResponse>(request);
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
  std::unique_ptr<Access> access_;
  std::unique_ptr<Coordinator> coordinator_;
  std::unique_ptr<RpcServer> server_;
  std::string token_;
  std::optional<Connection> connection_;

  RunSpec spec_;
  bool detached_ = false;
  v1::Worker worker_;
  std::string run_id_;
  int cases_ = 20;
  int uploads_ = 0;
  int forced_ = 0;
};

}  // namespace torchcts
