#pragma once

#include <absl/time/time.h>

#include <google/protobuf/timestamp.pb.h>

#include <chrono>

namespace torchcts {

// For measuring limits: unlike absl::Now(), it does not jump when the system's clock is set or a
// laptop wakes. It tells no date.
inline absl::Time SteadyNow() {
  return absl::UnixEpoch() + absl::FromChrono(std::chrono::steady_clock::now().time_since_epoch());
}

inline google::protobuf::Timestamp ToProto(absl::Time time) {
  google::protobuf::Timestamp stamp;
  stamp.set_seconds(absl::ToUnixSeconds(time));
  stamp.set_nanos(static_cast<int32_t>(absl::ToUnixMillis(time) % 1000 * 1'000'000));
  return stamp;
}

inline absl::Time FromProto(const google::protobuf::Timestamp& stamp) {
  return absl::FromUnixSeconds(stamp.seconds()) + absl::Nanoseconds(stamp.nanos());
}

}  // namespace torchcts
