#pragma once

#include <absl/time/time.h>

#include <memory>

#include "cli/inbox.h"
#include "proto/rpc/address.h"
#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Submits one run and follows it on a thread of its own, across dropped connections. The inbox
// gets each event once, up to the run's end or a RunLost.
class RunClient {
 public:
  // `connect_limit` is how long the coordinator may take to start listening.
  RunClient(const Address& address, absl::Duration connect_limit, v1::RunSpec spec, Inbox& inbox);
  // Close the inbox first.
  ~RunClient();

  // True if the coordinator took the request, so that the run's end will follow.
  bool Cancel();

 private:
  class Follower;
  std::unique_ptr<Follower> follower_;
};

}  // namespace torchcts
