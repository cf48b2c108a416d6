#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>

#include <CLI/CLI.hpp>
#include <map>
#include <memory>

#include "cli/commands.h"
#include "cli/lab_command.h"
#include "proto/shared/text.h"
#include "torchcts/v1/lab_service.pb.h"

namespace torchcts {
namespace {

absl::Status ShowWorkers(LabCall& call) {
  ASSIGN_OR_RETURN(const auto list,
                   call.lab.AskAll<v1::ListWorkersResponse>(v1::ListWorkersRequest()));
  std::vector<std::vector<std::string>> rows = {
      {"WORKER", "STATE", "HARDWARE", "PYTORCH", "BACKEND", "LABELS", "NOW"}};
  for (const v1::WorkerInfo& worker : list.workers()) {
    const v1::DeviceInfo& device = worker.device();
    std::vector<std::string> backend = {device.backend_import(), device.backend_build(),
                                        worker.allows_job_code() ? "(or a run's)" : ""};
    std::erase(backend, "");
    const std::map<std::string, std::string> labels(worker.labels().begin(), worker.labels().end());
    const bool is_idle = worker.state() == v1::WorkerInfo::STATE_IDLE;
    rows.push_back({worker.name(),
                    EnumWord(v1::WorkerInfo::State_Name(worker.state())) +
                        (worker.connected() ? "" : ", gone"),
                    device.hardware_name().empty() ? device.cpu_model() : device.hardware_name(),
                    device.pytorch_version(), absl::StrJoin(backend, " "),
                    absl::StrJoin(labels, ",", absl::PairFormatter("=")),
                    !worker.run_id().empty()
                        ? absl::StrCat("run ", worker.run_id(), ": ", worker.doing())
                    : is_idle ? ""
                              : worker.reason()});
  }
  return call.Show(list, Table(rows, "No worker is connected."));
}

template <typename Response>
absl::Status Change(LabCall& call, const google::protobuf::Message& request,
                    std::string_view done) {
  ASSIGN_OR_RETURN(const Response response, call.lab.Ask<Response>(request));
  return call.Show(response, absl::StrCat(done, " ", absl::StrJoin(response.names(), ", "), "."));
}

}  // namespace

void AddWorkersCommand(CLI::App& app, int& exit_code) {
  CLI::App& workers = *app.add_subcommand("workers", "List, drain and resume a lab's workers");
  workers.require_subcommand(0, 1);
  SetLabAction(workers, exit_code, ShowWorkers);
  const auto name = std::make_shared<std::string>();
  const auto reason = std::make_shared<std::string>();

  CLI::App& drain = *workers.add_subcommand("drain", "Give them no more work");
  drain.add_option("name", *name, "A worker, or a host")->required();
  drain.add_option("--reason", *reason, "For whoever wonders")->type_name("TEXT");
  SetLabAction(drain, exit_code, [name, reason](LabCall& call) {
    v1::DrainWorkersRequest request;
    request.set_name(ValidUtf8(*name));
    request.set_reason(ValidUtf8(*reason));
    return Change<v1::DrainWorkersResponse>(call, request, "Draining");
  });

  CLI::App& resume = *workers.add_subcommand("resume", "End a drain or a quarantine");
  resume.add_option("name", *name, "A worker, or a host")->required();
  SetLabAction(resume, exit_code, [name](LabCall& call) {
    v1::ResumeWorkersRequest request;
    request.set_name(ValidUtf8(*name));
    return Change<v1::ResumeWorkersResponse>(call, request, "Resumed");
  });
}

}  // namespace torchcts
