#include "cli/run_client.h"

namespace torchcts {

RunClient::RunClient(std::unique_ptr<Lab> lab, Errand errand, Inbox& inbox)
    : lab_(std::move(lab)), thread_([this, errand = std::move(errand), &inbox] {
        if (absl::Status status = Follow(errand, inbox); !status.ok()) inbox.Put(RunLost{status});
      }) {}

RunClient::~RunClient() {
  lab_->Close();
  thread_.join();
}

bool RunClient::Cancel() {
  if (!submitted_.HasBeenNotified()) return false;
  v1::CancelRunRequest request;
  request.set_run_id(run_id_);
  v1::CancelRunResponse response;
  return lab_->connection().Call(request, response, absl::Seconds(5)).ok();
}

absl::Status RunClient::Follow(const Errand& errand, Inbox& inbox) {
  v1::WatchRunRequest request;
  if (const auto* submission = std::get_if<Submission>(&errand)) {
    ASSIGN_OR_RETURN(run_id_, lab_->Submit(*submission));
    submitted_.Notify();
    inbox.Put(Submitted{run_id_});
    request.set_run_id(run_id_);
  } else {
    request = std::get<v1::WatchRunRequest>(errand);
  }
  return lab_->Watch(request, [&](v1::WatchRunResponse& event) { inbox.Put(std::move(event)); });
}

}  // namespace torchcts
