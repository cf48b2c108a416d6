// A worker's view of one executor. executor.proto has the messages.
#pragma once

#include <absl/status/statusor.h>
#include <absl/time/time.h>

#include <optional>
#include <string>

#include "torchcts/v1/executor.pb.h"
#include "worker/executor/progress_page.h"

namespace torchcts {

// How an executor ended, and where it was.
struct Demise {
  // It follows "the executor": "was killed by SIGSEGV".
  std::string cause;
  v1::Death death;
  // Idle, with no trial or call, unless it was in the case that it owed a reply for.
  TrialStage stage = TrialStage::kIdle;
  std::string trial;
  std::string call;
};

struct Answer {
  // Of the kind that the request calls for, unless there is a demise.
  v1::ExecutorReply reply;
  std::optional<Demise> demise;
  // The end of what it printed while on this request.
  std::string output;
};

// "was killed by SIGSEGV. Its last output:\n..."
std::string DescribeDemise(const Answer& answer);

// Destroying one kills it, with whatever it spawned.
class Executor {
 public:
  virtual ~Executor() = default;

  // Never blocks.
  virtual void Send(const v1::ExecutorRequest& request) = 0;

  // The answer to the oldest request that has had none; first of all, `hello` or `fatal`. An
  // executor that stands still for `limit` is killed. After a demise, or Cancelled (the task was
  // revoked), it is of no more use.
  virtual absl::StatusOr<Answer> Receive(absl::Duration limit) = 0;

  // Whether it has printed in the last few dozen cases. Output is tied to the right case for sure
  // only while there is one request at a time.
  virtual bool is_printing() const = 0;
};

}  // namespace torchcts
