#include "cli/private_service.h"

#include <absl/strings/ascii.h>
#include <absl/strings/str_cat.h>
#include <absl/time/clock.h>
#include <fcntl.h>
#include <poll.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <thread>

#include "proto/shared/descriptor.h"
#include "proto/shared/files.h"
#include "proto/shared/paths.h"
#include "proto/shared/status.h"
#include "proto/shared/text.h"
#include "worker/agent/exit_report.h"

namespace torchcts {
namespace {

namespace fs = std::filesystem;

constexpr char kSocketName[] = "socket";
constexpr absl::Duration kStopLimit = absl::Seconds(5);

// Under TMPDIR, or under /tmp where that is unusable or too deep for a socket.
absl::StatusOr<fs::path> MakeFolder() {
  std::error_code ignored;
  for (const fs::path& parent : {fs::temp_directory_path(ignored), fs::path("/tmp")}) {
    if (parent.empty()) continue;
    std::string name = fs::absolute(parent, ignored) / "torchcts-XXXXXX";
    if (!ParseAddress(absl::StrCat("unix:", name, "/", kSocketName)).ok()) continue;
    if (mkdtemp(name.data()) != nullptr) return name;
  }
  return absl::ErrnoToStatus(errno, "cannot make a temporary folder; set TMPDIR to a short path");
}

std::string Epitaph(std::string_view who, const ProcessExit& exit, const fs::path& log) {
  const std::string text = TextTail(ReadFile(log).value_or(""), 2000);
  return absl::StrCat(who, " ", exit.Describe(), text.empty() ? "" : ". Its last words:\n",
                      absl::StripTrailingAsciiWhitespace(text));
}

// Until the process ends. worker/agent/exit_report.h gives the form of a line.
void RelayBuildProgress(Descriptor& output, Inbox& inbox) {
  for (std::string text; output.is_open();) {
    pollfd wait = {output.get(), POLLIN, 0};
    poll(&wait, 1, /*timeout=*/-1);
    ReadAvailable(output, text);
    for (size_t end; (end = text.find('\n')) != std::string::npos; text.erase(0, end + 1)) {
      std::istringstream line(text.substr(0, end));
      int64_t done = 0, total = 0;
      Building news;
      if (!std::getline(line >> done >> total >> std::ws, *news.activity.mutable_text())) continue;
      news.activity.set_done(done);
      news.activity.set_total(total);
      inbox.Put(std::move(news));
    }
  }
}

}  // namespace

PrivateService::PrivateService(fs::path folder, std::shared_ptr<Inbox> inbox)
    : folder_(std::move(folder)),
      address_{.socket = folder_ / kSocketName},
      inbox_(std::move(inbox)) {}

absl::StatusOr<std::unique_ptr<PrivateService>> PrivateService::Start(
    std::shared_ptr<Inbox> inbox) {
  ASSIGN_OR_RETURN(const fs::path folder, MakeFolder());
  std::unique_ptr<PrivateService> service(new PrivateService(folder, std::move(inbox)));
  const fs::path log = folder / "coordinator.log";
  RETURN_IF_ERROR(service->Spawn(
      {BinDir() / "torchctsd", "--private", "--listen", service->address_.ToString(), "--data-dir",
       folder},
      log, [log](const ProcessExit& exit) {
        return RunLost{absl::InternalError(Epitaph("the private coordinator", exit, log))};
      }));
  return service;
}

absl::Status PrivateService::AddWorker(const WorkerOptions& options) {
  const std::string stem = folder_ / absl::StrCat("worker-", processes_.size());
  const fs::path log = stem + ".log";
  const fs::path report = stem + ".json";
  std::vector<std::string> command = {BinDir() / "torchcts-worker", "--private"};
  const std::pair<const char*, std::string> flags[] = {
      {"--server", address_.ToString()},
      {"--failure-file", report},
      {"--device", options.device},
      {"--python", options.python},
      {"--backend-import", options.backend_import},
      {"--backend-library", options.backend_library}};
  for (const auto& [flag, value] : flags) {
    if (!value.empty()) command.insert(command.end(), {flag, value});
  }
  return Spawn(std::move(command), log, [log, report](const ProcessExit& exit) {
    if (auto fatal = ReadExitReport(report)) return WorkerGone{.why = *std::move(fatal)};
    WorkerGone gone{.killed = exit.signal != 0};
    gone.why.set_message(Epitaph("the worker", exit, log));
    return gone;
  });
}

absl::Status PrivateService::Spawn(std::vector<std::string> command, const fs::path& log,
                                   Obituary obituary) {
  const Descriptor file(open(log.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
  if (!file.is_open()) return absl::ErrnoToStatus(errno, "cannot write " + log.string());
  ASSIGN_OR_RETURN(Pipe output, MakePipe());
  ASSIGN_OR_RETURN(const std::shared_ptr<Process> process,
                   Process::Spawn({.command = std::move(command),
                                   .descriptors = {{1, output.write.get()}, {2, file.get()}},
                                   .parent_death_signal = SIGTERM}));
  processes_.push_back(process);
  // Detached, since a process that is stuck in a driver may never end.
  std::thread([process, inbox = inbox_, obituary = std::move(obituary),
               output = std::move(output.read)]() mutable {
    RelayBuildProgress(output, *inbox);
    inbox->Put(obituary(*process->Wait()));
  }).detach();
  return absl::OkStatus();
}

PrivateService::~PrivateService() {
  for (const auto& process : processes_) process->Signal(SIGTERM);
  const absl::Time deadline = absl::Now() + kStopLimit;
  for (const auto& process : processes_) {
    if (!process->Wait(std::max(deadline - absl::Now(), absl::ZeroDuration()))) {
      process->KillGroup();
    }
  }
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

}  // namespace torchcts
