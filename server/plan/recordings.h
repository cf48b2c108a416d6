// What a run does with the recordings of --recording.
#pragma once

#include <absl/status/status.h>

#include <string_view>

#include "torchcts/v1/run.pb.h"

namespace torchcts {

// Of the packed recordings together. They travel in the submission's one message.
inline constexpr size_t kMaxPackedRecordingBytes = size_t{3} << 20;

// InvalidArgument lists the entries that are refused. `source` names the recording there.
absl::Status CheckRecording(std::string_view source, std::string_view text);

// For a spec whose dtypes are known ones.
absl::Status CheckRecordings(const v1::RunSpec& spec);
v1::Replay MakeReplay(const v1::RunSpec& spec);

}  // namespace torchcts
