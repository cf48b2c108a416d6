#pragma once

#include <absl/synchronization/notification.h>

#include <memory>
#include <thread>
#include <variant>

#include "cli/inbox.h"
#include "cli/lab.h"

namespace torchcts {

// A run to submit and follow, or one to follow that is there already.
using Errand = std::variant<Submission, v1::WatchRunRequest>;

// Does an errand on a thread of its own, across dropped connections. The inbox gets each event
// once, up to the run's end or a RunLost.
class RunClient {
 public:
  RunClient(std::unique_ptr<Lab> lab, Errand errand, Inbox& inbox);
  // Close the inbox first.
  ~RunClient();

  // True if the coordinator took the request, so that the run's end will follow. A run that this
  // did not submit is left alone.
  bool Cancel();

 private:
  absl::Status Follow(const Errand& errand, Inbox& inbox);

  const std::unique_ptr<Lab> lab_;
  std::string run_id_;  // Fixed once `submitted_` is notified.
  absl::Notification submitted_;
  std::thread thread_;
};

}  // namespace torchcts
