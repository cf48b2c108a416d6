// The load of `./dev bench lab`. Its workers are the real client and reporter with no executor
// behind them. It prints its figures as JSON.
#include <absl/strings/numbers.h>
#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <absl/time/clock.h>

#include <CLI/CLI.hpp>
#include <iostream>
#include <nlohmann/json.hpp>
#include <thread>

#include "proto/shared/clock.h"
#include "proto/shared/random_id.h"
#include "proto/shared/version.h"
#include "server/store/store.h"
#include "worker/agent/catalog_cache.h"
#include "worker/agent/reporter.h"

namespace torchcts {
namespace {

constexpr char kManifest[] = R"({"manifest_version": 1, "device_name": "cpu",
    "capabilities": {"inference": true}, "supported_dtypes": {"torch.float32": true}})";

struct Load {
  std::string server;
  // By role: "submitter", "worker".
  std::string submitter_token;
  std::string worker_token;
  int workers = 500;
  int watchers = 50;
  int runs = 8;  // As many as one owner may have going.
  int rate = 21'000;
  int warm_seconds = 4;
  int seconds = 20;
  std::string store;
  int results = 0;
};

template <typename T>
T Must(absl::StatusOr<T> value) {
  if (!value.ok()) throw std::runtime_error(value.status().ToString());
  return *std::move(value);
}

void Must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

double Seconds() { return absl::ToDoubleSeconds(SteadyNow() - absl::UnixEpoch()); }

Endpoint As(const Load& load, const std::string& token) {
  Endpoint endpoint = Must(FindEndpoint(load.server));
  endpoint.credentials.token = token;
  return endpoint;
}

std::string CaseId(int number) {
  return absl::StrCat("strides/operator", number, "/offset/float32");
}

// As large as a real one, and one in 200 a failure. It carries the time at which it was made.
v1::CaseResult MakeResult(const std::string& id, int serial, double milliseconds) {
  v1::CaseResult result;
  result.set_id(id);
  result.set_status(serial % 200 == 0 ? v1::STATUS_FAIL : v1::STATUS_PASS);
  result.set_trials(17);
  result.add_covers("aten::operator.Tensor");
  result.set_max_ulps(1);
  result.set_cosine(1);
  result.set_duration_ms(milliseconds);
  result.set_max_error(Seconds());
  if (result.status() == v1::STATUS_FAIL) {
    v1::Failure& failure = *result.add_failures();
    failure.set_symptom("wrong_value");
    failure.set_message(absl::StrFormat("made at %.6f\n%s", Seconds(), std::string(400, 'x')));
  }
  return result;
}

// It holds its first shard until `go`, or the run that is planned first would be over too soon.
void Work(const Load& load, int number, const v1::PackedCatalog& catalog,
          const absl::Notification& go) {
  CoordinatorClient client(As(load, load.worker_token));
  v1::LeaseTaskRequest request;
  v1::Worker& worker = *request.mutable_worker();
  worker.set_protocol(kProtocol);
  worker.set_id(RandomId());
  worker.set_name(absl::StrCat("rig", number / 8, "/cpu:", number % 8));
  worker.mutable_device()->set_device_name("cpu");
  worker.mutable_device()->set_pytorch_version("2.12.1");
  worker.mutable_device()->set_executor_build(std::string(16, 'b'));
  constexpr int kBurst = 4;
  const absl::Duration per_case = absl::Seconds(1.0 * load.workers / load.rate);
  absl::Time due = absl::InfiniteFuture();
  for (int serial = number;;) {
    const v1::LeaseTaskResponse response = Must(client.LeaseTask(request));
    request.set_epoch(response.epoch());
    if (!response.has_task()) continue;
    const v1::Task& task = response.task();
    std::atomic<bool> revoked = false;
    Reporter reporter(client, worker, task, revoked);
    if (task.has_shard()) go.WaitForNotification();
    // The load is the same however long a lease takes.
    if (task.has_shard()) due = std::min(due, SteadyNow());
    for (const auto& entry : task.shard().cases()) {
      if (revoked || reporter.should_yield()) break;
      reporter.Started(entry.id());
      due += per_case;
      // In bursts: a wake-up for each result would take the coordinator's processor.
      if (serial % kBurst == 0) absl::SleepFor(due - SteadyNow());
      reporter.AddResult(MakeResult(entry.id(), ++serial, absl::ToDoubleMilliseconds(per_case)));
    }
    Must(reporter.Flush());
    if (task.has_shard()) continue;
    v1::FinishTaskRequest finish;
    *finish.mutable_worker() = worker;
    finish.set_lease_id(task.lease_id());
    if (task.has_probe()) finish.mutable_probed();
    if (task.has_prepare()) finish.mutable_prepared()->set_catalog_digest(catalog.digest());
    if (Must(client.FinishTask(finish)).catalog_wanted()) {
      Must(client.UploadCatalog(catalog));
      Must(client.FinishTask(finish));
    }
  }
}

std::string Submit(Connection& connection) {
  v1::SubmitRunRequest request;
  request.set_protocol(kProtocol);
  request.set_request_id(RandomId());
  request.set_detached(true);
  request.mutable_spec()->set_manifest_json(kManifest);
  v1::SubmitRunResponse response;
  Must(connection.Call(request, response, absl::Minutes(1)));
  return response.run_id();
}

v1::PackedCatalog MakeCatalog(int cases) {
  v1::ExecutorReply::Catalog catalog;
  for (int i = 0; i < cases; ++i) {
    v1::CaseInfo& info = *catalog.add_cases();
    info.set_id(CaseId(i));
    info.set_suite("strides");
    info.set_op(absl::StrCat("operator", i % 700));
    info.set_check("offset");
    info.set_dtype("float32");
    info.set_level(1);
    info.set_cost(20);
    info.set_group(absl::StrCat(i / 8));
  }
  return PackCatalog(catalog);
}

double Percentile(std::vector<float>& values, double share) {
  const auto place =
      values.begin() + static_cast<int64_t>(share * static_cast<double>(values.size() - 1));
  std::ranges::nth_element(values, place);
  return *place;
}

// Each run's submitter gets all its results, and the watchers what `torchcts tail` asks for. Only
// what falls into the window is measured.
[[noreturn]] void Stream(const Load& load) {
  const v1::PackedCatalog catalog =
      MakeCatalog(load.rate / load.runs * (load.warm_seconds + load.seconds) * 5 / 4);
  Connection connection(As(load, load.submitter_token));
  std::vector<std::string> run_ids(load.runs);
  for (std::string& run_id : run_ids) run_id = Submit(connection);
  std::cout << nlohmann::json({{"runs", run_ids}}) << '\n' << std::flush;

  absl::Mutex mutex;
  double begin = 1e18;
  int planned = 0;
  std::vector<float> delays;
  int64_t results = 0;
  absl::Notification all_planned;
  for (int number = 0; number < load.runs + load.watchers; ++number) {
    std::thread([&, number] {
      v1::WatchRunRequest request;
      request.set_run_id(run_ids[number % load.runs]);
      request.set_brief(number >= load.runs);
      v1::WatchRunResponse event;
      Must(Connection(As(load, load.submitter_token)).Download(request, event, [&] {
        const double now = Seconds();
        absl::MutexLock lock(mutex);
        if (event.has_plan_summary() && ++planned == load.runs + load.watchers) {
          begin = now + load.warm_seconds;
          all_planned.Notify();
        }
        if (now < begin || now >= begin + load.seconds) return absl::OkStatus();
        if (number < load.runs) results += event.results().results_size();
        for (const v1::CaseResult& result : event.results().results()) {
          delays.push_back(static_cast<float>(now - result.max_error()));
        }
        return absl::OkStatus();
      }));
    }).detach();
  }
  for (int number = 0; number < load.workers; ++number) {
    std::thread(Work, std::cref(load), number, std::cref(catalog), std::cref(all_planned)).detach();
  }
  all_planned.WaitForNotification();
  absl::SleepFor(absl::Seconds(load.warm_seconds + load.seconds));
  absl::MutexLock lock(mutex);
  std::cout << nlohmann::json({{"begin", begin},
                               {"results_a_second", results / load.seconds},
                               {"median_ms", 1000 * Percentile(delays, 0.5)},
                               {"p99_ms", 1000 * Percentile(delays, 0.99)}})
            << '\n'
            << std::flush;
  std::_Exit(EXIT_SUCCESS);
}

// Finished runs of 1,000 results, in batches of 100, written as a coordinator would.
void Fill(const Load& load) {
  const auto store = Must(Store::Open(load.store, Store::Durability::kNone));
  Changes::OfRun news;
  for (int batch = 0; batch < 10; ++batch) {
    LoggedEvent logged;
    logged.event.set_sequence(batch + 1);
    for (int i = 100 * batch; i < 100 * (batch + 1); ++i) {
      *logged.event.mutable_results()->add_results() = MakeResult(CaseId(i), i, 1);
    }
    news.events.push_back(std::make_shared<LoggedEvent>(logged));
  }
  for (int stored = 0; stored < load.results; stored += 1000) {
    StoredRun run;
    run.info.set_id(RandomId());
    run.info.set_owner("load");
    run.spec.set_manifest_json(kManifest);
    Must(store->AddRun(run, RandomId()));
    *news.ended.emplace(run.info).mutable_end_time() = ToProto(absl::Now());
    Must(store->Commit({.runs = {{run.info.id(), news}}}));
  }
}

// The median time of each call, in milliseconds. Lists are of a full page in any store.
void TimeCalls(const Load& load) {
  Connection connection(As(load, load.submitter_token));
  std::map<std::string, std::vector<float>> times;
  const auto time = [&](const char* name, const std::function<void()>& call) {
    const double began = Seconds();
    call();
    times[name].push_back(static_cast<float>(1000 * (Seconds() - began)));
  };
  for (int round = 0; round < 200; ++round) {
    v1::CancelRunRequest cancel;
    time("submit", [&] { cancel.set_run_id(Submit(connection)); });
    v1::ListRunsRequest list;
    v1::ListRunsResponse page;
    list.set_page_size(20);
    time("runs", [&] { Must(connection.Call(list, page, absl::Minutes(1))); });
    list.set_unfinished(true);
    time("queue", [&] { Must(connection.Call(list, page, absl::Minutes(1))); });
    v1::CancelRunResponse cancelled;
    Must(connection.Call(cancel, cancelled, absl::Minutes(1)));
  }
  nlohmann::json medians;
  for (auto& [name, values] : times) medians[name] = Percentile(values, 0.5);
  std::cout << medians << '\n';
}

int Main(int argc, char** argv) {
  Load load;
  CLI::App app;
  app.fallthrough();
  app.option_defaults()->take_last();
  app.add_option("--server", load.server)->envname("TORCHCTS_SERVER");
  app.add_option("--submitter-token", load.submitter_token)->envname("TORCHCTS_TOKEN");
  app.add_option("--worker-token", load.worker_token)->envname("WORKER_TOKEN");
  const std::pair<const char*, int*> numbers[] = {
      {"--workers", &load.workers}, {"--watchers", &load.watchers}, {"--runs", &load.runs},
      {"--rate", &load.rate},       {"--seconds", &load.seconds},   {"--results", &load.results}};
  for (const auto& [name, number] : numbers) app.add_option(name, *number);
  app.add_option("--store", load.store);
  app.add_subcommand("stream")->callback([&] { Stream(load); });
  app.add_subcommand("fill")->callback([&] { Fill(load); });
  app.add_subcommand("calls")->callback([&] { TimeCalls(load); });
  CLI11_PARSE(app, argc, argv);
  return EXIT_SUCCESS;
}

}  // namespace
}  // namespace torchcts

// NOLINTNEXTLINE(bugprone-exception-escape): any error is to end the benchmark.
int main(int argc, char** argv) { return torchcts::Main(argc, argv); }
