// Takes one request through a coordinator, a private one or a named one, to its end.
#pragma once

#include <absl/status/status.h>
#include <absl/time/time.h>

#include <string>
#include <vector>

#include "cli/console.h"
#include "cli/private_service.h"
#include "torchcts/v1/run_service.pb.h"

namespace torchcts {

struct ServiceOptions {
  // Empty: a private coordinator, with `workers` workers.
  std::string server;
  int workers = 1;
  WorkerOptions worker;
};

// What a command makes of a run's events. The session itself shows activities and notices.
class RunObserver {
 public:
  virtual ~RunObserver() = default;
  // It may take the event's contents. An error ends the run: InvalidArgument as bad usage.
  virtual absl::Status OnEvent(v1::WatchRunResponse& event, absl::Time now) = 0;
  // After each event, and several times a second between them.
  virtual void OnTick(absl::Time /*now*/) {}
  // How far its cases have come, for the status line. Empty: none are running.
  virtual std::string Progress(absl::Time /*now*/, double& /*share*/) const { return ""; }
};

struct Ending {
  // The coordinator's, or our own where it could give none.
  v1::RunEnd end;
  // The accelerators that device "auto" could not choose among.
  std::vector<std::string> device_choices;
};

// Every private process has ended by the time this returns.
Ending CarryOut(const v1::RunSpec& spec, const ServiceOptions& service, Console& console,
                RunObserver& observer);

// All cores, up to the number beyond which starting more executors costs more than it saves.
int DefaultCpuWorkers();

}  // namespace torchcts
