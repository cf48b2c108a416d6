// How the client runs a private coordinator and its workers, and hears why a worker gave up.
//
//   torchctsd --private --listen unix:DIR/socket --data-dir DIR
//   torchcts-worker --private --server unix:DIR/socket --device NAME --failure-file DIR/FILE
//                   [--python PATH] [--backend-import MODULE] [--backend-library FILE]
//
// DIR is a new folder of mode 0700 with no subfolders. Start them all at once, with
// parent_death_signal = SIGTERM. On SIGTERM each ends at once with all that it spawned, and the
// coordinator removes DIR. They log only warnings and errors, to standard error.
//
// A worker that cannot start on its device, or whose device is wedged, writes an
// ExecutorReply.Fatal as proto JSON to its --failure-file, and exits with kDeviceUnusableExitCode.
// The client ends the run once no worker is left.
//
// While it builds its executor, a worker prints lines of "DONE TOTAL TEXT" to standard output.
#pragma once

#include <absl/status/status.h>
#include <google/protobuf/json/json.h>

#include <filesystem>
#include <optional>
#include <string>

#include "proto/shared/files.h"
#include "proto/shared/status.h"
#include "torchcts/v1/executor.pb.h"

namespace torchcts {

inline constexpr int kDeviceUnusableExitCode = 2;

inline absl::Status WriteExitReport(const std::filesystem::path& file,
                                    const v1::ExecutorReply::Fatal& report) {
  std::string json;
  RETURN_IF_ERROR(google::protobuf::json::MessageToJsonString(report, &json));
  return WriteFile(file, json);
}

// nullopt if the worker left none.
inline std::optional<v1::ExecutorReply::Fatal> ReadExitReport(const std::filesystem::path& file) {
  const absl::StatusOr<std::string> json = ReadFile(file);
  v1::ExecutorReply::Fatal report;
  if (!json.ok() || !google::protobuf::json::JsonStringToMessage(*json, &report).ok()) {
    return std::nullopt;
  }
  return report;
}

}  // namespace torchcts
