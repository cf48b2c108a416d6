// Takes one request through a coordinator, a private one or a named one, to its end.
#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <functional>
#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/lab.h"
#include "cli/private_service.h"
#include "torchcts/v1/run_service.pb.h"

namespace torchcts {

struct ServiceOptions {
  // Empty: a private coordinator, with `workers` workers.
  std::string server;
  int workers = 1;
  WorkerOptions worker;
  // More private workers, which join only a run that turns out not to be short.
  int late_workers = 0;
  // These are for a named coordinator. Empty: a new id, and no wheel.
  std::string request_id;
  std::string wheel;
  // If set, it is asked several times a second, and true cancels the run.
  std::function<bool()> is_outdated;
};

Submission MakeSubmission(const v1::RunSpec& spec, const ServiceOptions& service);

// What a command makes of a run's events. The session itself shows activities and notices.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  // Only for a named coordinator.
  virtual void OnSubmitted(const std::string& /*run_id*/) {}
  // It may take the event's contents. An error ends the run: InvalidArgument as bad usage.
  virtual absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time now) = 0;
  // After each event, and several times a second between them.
  virtual void OnTick(absl::Time /*now*/) {}
  // How far its cases have come, for the status line. Empty: none are running.
  virtual std::string Progress(absl::Time /*now*/, double& /*share*/) const { return ""; }
  // Lines to go under that.
  virtual std::vector<std::string> Details() const { return {}; }
};

struct Ending {
  // The coordinator's, or our own where it could give none.
  v1::RunEnd end;
  // The accelerators that device "auto" could not choose among.
  std::vector<std::string> device_choices;
  // Set by Follow().
  absl::Time time;
};

// Every private process has ended by the time this returns.
Ending CarryOut(const v1::RunSpec& spec, const ServiceOptions& service, Console& console,
                RunObserver& observer);

// Watches a run that is there already, with its events' own times. It never cancels the run, and
// anything that keeps it from the run's end is an error.
absl::StatusOr<Ending> Follow(const v1::WatchRunRequest& request, const std::string& server,
                              Console& console, RunObserver& observer);

// All cores, up to the number beyond which starting more executors costs more than it saves.
int DefaultCpuWorkers();

}  // namespace torchcts
