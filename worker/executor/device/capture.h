// Notes the operator calls that some code makes, forward and backward, with the inputs that they
// had.
#pragma once

#include <cstdint>
#include <vector>

#include "worker/executor/calls/call.h"

namespace torchcts {

// While it lives, calls on this device go to `calls`, each part before its whole. Those that a Call
// cannot hold are passed over, and so is all past a bound on memory. One at a time.
class CallCapture {
 public:
  CallCapture(c10::Device device, std::vector<Call>& calls);
  ~CallCapture();
  CallCapture(const CallCapture&) = delete;
  CallCapture& operator=(const CallCapture&) = delete;

 private:
  uint64_t callback_;
};

}  // namespace torchcts
