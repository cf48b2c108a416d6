#include "worker/agent/rig.h"

#include <absl/strings/str_cat.h>
#include <absl/synchronization/notification.h>
#include <unistd.h>

#include <thread>

#include "proto/shared/log.h"
#include "proto/shared/platform.h"
#include "proto/shared/status.h"

namespace torchcts {
namespace {

int KeepRunning(const ProcessOptions& command, const std::string& device,
                const absl::Notification& stop) {
  constexpr absl::Duration kPoll = absl::Milliseconds(100);
  constexpr absl::Duration kRest = absl::Seconds(1);
  do {
    const absl::StatusOr<std::unique_ptr<Process>> worker = Process::Spawn(command);
    if (!worker.ok()) {
      LogWarning(absl::StrCat("no worker for ", device, ": ", worker.status().message()));
      return EXIT_FAILURE;
    }
    std::optional<ProcessExit> exit;
    while (!exit && !stop.HasBeenNotified()) exit = (*worker)->Wait(kPoll);
    if (!exit) {
      (*worker)->Signal(SIGTERM);
      exit = (*worker)->Wait(absl::Seconds(30));
    }
    if (exit && exit->signal == 0) return exit->code;
    if (exit) LogWarning(absl::StrCat("the worker for ", device, " ", exit->Describe()));
  } while (!stop.WaitForNotificationWithTimeout(kRest));
  return EXIT_SUCCESS;
}

}  // namespace

absl::StatusOr<int> RunRig(const AgentOptions& options, const std::vector<std::string>& arguments,
                           const StopSignals& signals) {
  const auto stop = std::make_shared<absl::Notification>();
  std::thread([stop, signals] {
    signals.Wait();
    stop->Notify();
  }).detach();
  const absl::StatusOr<std::vector<std::string>> devices =
      Workbench(options.bench, [&] { return stop->HasBeenNotified(); }).ListDevices();
  if (stop->HasBeenNotified()) return EXIT_SUCCESS;
  RETURN_IF_ERROR(devices.status());

  std::vector<int> codes(devices->size());
  std::vector<std::jthread> keepers;
  for (const std::string& device : *devices) {
    ProcessOptions command = {.command = {ProgramPath()},
                              .environment = TokenEnvironment(),
                              .descriptors = {{STDERR_FILENO, STDERR_FILENO}},
                              .parent_death_signal = SIGTERM};
    std::vector<std::string>& words = command.command;
    words.insert(words.end(), arguments.begin(), arguments.end());
    // Of a flag that is given twice, the last counts.
    words.insert(words.end(), {"--device", device});
    if (!options.name.empty()) words.insert(words.end(), {"--name", options.name + "/" + device});
    keepers.emplace_back([&code = codes[keepers.size()], command, device, stop] {
      code = KeepRunning(command, device, *stop);
    });
  }
  keepers.clear();
  return *std::ranges::max_element(codes);
}

}  // namespace torchcts
